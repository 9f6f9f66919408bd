"""Downloads from Hugging Face that report progress and can be cancelled."""

import io
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import tqdm

from explorer.errors import UserError, explain
from explorer.steps import Progress, Steps

T = TypeVar("T")


def _in_thread(request: Callable[[], T], fraction: Callable[[], float], repository: str) -> Steps[T]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(request)
    pool.shutdown(wait=False)
    while not wait([future], timeout=0.1).done:
        yield Progress("download", fraction())
    try:
        return future.result()
    except Exception as error:
        cause = explain(error) or " ".join(str(error).split())[:200]
        raise UserError(
            f"Could not download {repository} from Hugging Face ({cause}). Check the connection and try again."
        ) from error


def files_of(repository: str, repo_type: str = "dataset") -> Steps[list[str]]:
    listing = partial(huggingface_hub.HfApi().list_repo_files, repository, repo_type=repo_type)
    return (yield from _in_thread(listing, float, repository))


def cached_snapshots(repository: str, repo_type: str = "dataset") -> list[Path]:
    """Return the folders in which Hugging Face's cache holds files of a repository, the newest first."""
    folder = repo_folder_name(repo_id=repository, repo_type=repo_type)
    snapshots = Path(huggingface_hub.constants.HF_HUB_CACHE, folder).glob("snapshots/*")
    return sorted(snapshots, key=lambda path: path.stat().st_mtime, reverse=True)


def download(repository: str, file: str, repo_type: str = "model") -> Steps[Path]:
    """Return the file, from the shared Hugging Face cache if it is there already."""
    cached = huggingface_hub.try_to_load_from_cache(repository, file, repo_type=repo_type)
    if isinstance(cached, str):
        return Path(cached)
    stopped, fraction = threading.Event(), 0.0

    class Meter(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            nonlocal fraction
            if stopped.is_set():
                raise InterruptedError
            super().update(n)
            fraction = self.n / self.total if self.total else 0.0

    def request() -> Path:
        return Path(huggingface_hub.hf_hub_download(repository, file, repo_type=repo_type, tqdm_class=Meter))

    try:
        return (yield from _in_thread(request, lambda: fraction, repository))
    finally:
        stopped.set()
