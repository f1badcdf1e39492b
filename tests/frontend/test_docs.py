from pathlib import Path

from aotc.frontend import table


def test_the_table_of_operators_is_current():
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    assert table.updated(page) == page, "run: python -m aotc.frontend.table docs/operators.md"
