"""Fetches a model into Hugging Face's own cache, where Transformers finds it too. Imports no torch."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants
from huggingface_hub.errors import RepositoryNotFoundError
from tqdm import tqdm

from detviz.detectors.huggingface import files
from detviz.errors import Cancelled, InputError
from detviz.pipeline.head import Progress


def fetch(name: str, progress: Progress | None = None) -> Path:
    """The model's folder. One that is in the cache is used as it is, with no request."""
    if folder := files.cached_folder(name):
        return folder
    files.require_transformers(name)  # before a download that would be of no use
    try:
        with _in_plain_http():
            return _download(name, progress or (lambda _: None))
    except (Cancelled, InputError):
        raise
    except RepositoryNotFoundError as error:
        raise InputError(
            f"{name}: no such file or folder, and Hugging Face has no model of this name that you may read. "
            "`detviz models` lists some names, and `hf auth login` opens private ones"
        ) from error
    except Exception as error:  # each of the client's transports has errors of its own, with no common base
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].removesuffix(".")
        raise InputError(
            f"{name}: no such file or folder, and it could not be downloaded from Hugging Face ({cause}). "
            "Without a network, copy the model's folder here and open that"
        ) from error


def _download(name: str, progress: Progress) -> Path:
    hub = HfApi()
    offered = hub.list_repo_files(name)
    weights = next((file for file in files.WEIGHTS if file in offered), None)
    if files.CONFIG not in offered or weights is None:
        raise InputError(
            f"{name}: it lacks {files.CONFIG} or {files.WEIGHTS[0]}, so it is no Transformers model. "
            "Download its weights file, and open that"
        )
    quiet = _bar(lambda _: progress(0))
    folder = Path(hub.hf_hub_download(name, files.CONFIG, tqdm_class=quiet)).parent
    files.require_known(files.read_config(folder)["model_type"], name)
    for file in files.SMALL_FILES[1:]:
        if file in offered:
            hub.hf_hub_download(name, file, tqdm_class=quiet)
    return Path(hub.hf_hub_download(name, weights, tqdm_class=_bar(progress))).parent


def _bar(progress: Progress) -> Any:
    """A progress bar's class, which reports in place of drawing."""

    class Bar(tqdm):
        monitor_interval = 0  # or tqdm would leave a thread behind

        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(min(1.0, self.n / self.total) if self.total else 0)

    return Bar


@contextmanager
def _in_plain_http() -> Iterator[None]:
    """The client's other transport, Xet, runs in threads of its own, where a download cannot be cancelled."""
    before, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = before
