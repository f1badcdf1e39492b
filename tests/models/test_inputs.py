import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from models import inputs
from models.inputs import Size


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (inputs.image, (3, 3, 33, 33)),
        (inputs.page, (3, 3, 33, 33)),
        (inputs.log_mel, (3, 80, 33)),
        (inputs.voice_chunk, (3, 33)),
    ],
)
def test_rows_differ_but_runs_do_not(make, shape):
    x, again = (next(iter(make(Size(3, 33)).values())) for _ in range(2))
    assert (x.shape, x.dtype) == (shape, np.float32)
    assert np.isfinite(x).all()
    assert len({row.tobytes() for row in x}) == 3
    np.testing.assert_array_equal(x, again)


@pytest.mark.parametrize(("length", "filled"), [(1, [1, 1]), (8, [8, 6]), (500, [500, 375])])
def test_later_rows_of_text_are_padded(length, filled, monkeypatch, tmp_path):
    vocabulary = {word: number for number, word in enumerate(sorted(set(inputs.TEXT.split())), 1)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(inputs, "download", lambda repo, file: tmp_path / file)
    feeds = inputs.tokens("words", Size(2, length))
    assert feeds["attention_mask"].sum(axis=1).tolist() == filled
    np.testing.assert_array_equal(feeds["input_ids"] != 0, feeds["attention_mask"])
