"""Changes to the album that may take too long for the window's thread."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from detviz.workspace.open_dataset import Album

if TYPE_CHECKING:
    from detviz.workspace.workspace import Workspace

_FEW_PHOTOS = 500


def revise_album(
    workspace: "Workspace",
    key: str,
    revise: Callable[[Album], Album],
    title: str = "",
    done: Callable[[Album], object] | None = None,
) -> None:
    """In the background, and again if the album changes meanwhile. `done` gets the album that was replaced."""
    before = workspace.album

    def take(revised: Album) -> None:
        if workspace.album is not before:
            revise_album(workspace, key, revise, title, done)
            return
        workspace.set_album(revised)
        if done:
            done(before)

    workspace.files.submit(key, lambda _: revise(before).prepared(), take, title)


def close_photos(workspace: "Workspace", indexes: Iterable[int]) -> None:
    keys = [workspace.album.photos[index].key for index in indexes]

    def close(album: Album) -> Album:
        return album.without(set(keys))

    if len(workspace.album.photos) <= _FEW_PHOTOS:  # at once, even while files are being read or saved
        workspace.set_album(close(workspace.album))
    else:
        revise_album(workspace, f"close {id(close)}", close, "Closing photos")
