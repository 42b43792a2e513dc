"""Catching up with files that have been written since they were read."""

from collections.abc import Hashable
from contextlib import suppress

from detviz.datasets.images import image_size
from detviz.datasets.notes import listed
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.workspace.events import Change
from detviz.workspace.open_dataset import version_of
from detviz.workspace.revising import revise_dataset
from detviz.workspace.workspace import Workspace


def refresh(workspace: Workspace) -> None:
    """Whatever was made from an earlier version of a photo, of the weights or of the detections is made again."""
    workspace.announce(Change.WEIGHTS)
    _check_photos(workspace)
    if workspace.shows_file:
        revise_dataset(workspace, "detections again", lambda dataset: dataset.with_detections(dataset.detections_file))


def _check_photos(workspace: Workspace) -> None:
    entries, summaries = workspace.dataset.photos, dict(workspace.dataset_run.summaries)

    def look(progress: Progress) -> tuple[dict[Hashable, Hashable], list[str]]:
        versions, resized = dict[Hashable, Hashable](), []
        for number, entry in enumerate(entries):
            progress(number / len(entries))
            if path := entry.path:
                versions[path] = None
                with suppress(InputError):  # running it again names the cause
                    versions[path] = version_of(path)
                    is_new = path in summaries and summaries[path].version != versions[path]
                    if is_new and entry.width and image_size(path) != (entry.width, entry.height):
                        resized.append(entry.name)
        return versions, resized

    def take(outcome: tuple[dict[Hashable, Hashable], list[str]]) -> None:
        versions, resized = outcome
        workspace.take_versions(versions)
        workspace.dataset_run.plan_again()
        current, photo = workspace.current, workspace.photo
        if current and workspace.is_outdated(current.key, photo and photo.version):
            workspace.read_photo_again()
        if resized:
            workspace.notify(
                f"These photos have changed size: {listed(resized)}. Choose Labels › Read the label files again."
            )

    workspace.files.submit("versions", look, take, "Looking for changed photos")
