"""Changes to the dataset that may take too long for the window's thread."""

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol

from detviz.workspace.jobs import Worker
from detviz.workspace.open_dataset import Dataset

_FEW_PHOTOS = 500


class DatasetHolder(Protocol):
    dataset: Dataset
    files: Worker

    def set_dataset(self, dataset: Dataset, show: Hashable | None = None) -> None: ...


def revise_dataset(
    workspace: DatasetHolder,
    key: str,
    revise: Callable[[Dataset], Dataset],
    title: str = "",
    done: Callable[[Dataset], object] | None = None,
) -> None:
    """In the background, and again if the dataset changes meanwhile. `done` gets the dataset that was replaced."""
    before = workspace.dataset

    def take(revised: Dataset) -> None:
        if workspace.dataset is not before:
            revise_dataset(workspace, key, revise, title, done)
            return
        workspace.set_dataset(revised)
        if done:
            done(before)

    workspace.files.submit(key, lambda _: revise(before).prepared(), take, title)


def close_photos(workspace: DatasetHolder, indexes: Iterable[int]) -> None:
    keys = [workspace.dataset.photos[index].key for index in indexes]

    def close(dataset: Dataset) -> Dataset:
        return dataset.without(set(keys))

    if len(workspace.dataset.photos) <= _FEW_PHOTOS:  # at once, even while files are being read or saved
        workspace.set_dataset(close(workspace.dataset))
    else:
        revise_dataset(workspace, f"close {id(close)}", close, "Closing photos")
