"""Files from Hugging Face, through its own cache."""

from pathlib import Path

from huggingface_hub import hf_hub_download

from aotc.errors import Error


def download(repo: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repo, file))
    except OSError as error:
        raise Error(f"could not download {file} of {repo} from huggingface.co:\n  {error}") from error
