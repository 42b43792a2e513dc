"""The workspace's results, in forms that other programs take."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from detviz.datasets.coco_writer import save_detections, save_results
from detviz.datasets.outputs import Output, check_output
from detviz.datasets.subprocess_io import write_in_subprocess
from detviz.detectors.capabilities import HasSettingsCode
from detviz.errors import InputError
from detviz.pipeline.detections import Detections
from detviz.pipeline.head import Progress
from detviz.pipeline.postprocess import Postprocess
from detviz.pipeline.settings import NMS_NAMES
from detviz.workspace.dataset_run import summarise
from detviz.workspace.jobs import Priority
from detviz.workspace.workspace import Workspace


def export_detections(workspace: Workspace, out: Path, done: Callable[[None], object]) -> None:
    """Write, in the background, what `detviz detect` would for the open photos at the current settings."""
    dataset, runner, upstream, settings = (
        workspace.dataset,
        workspace.runner,
        workspace.setup.upstream,
        workspace.settings,
    )
    entries, stored = [entry for entry in dataset.photos if entry.path], workspace.dataset_run.cache
    found: list[Detections] = []  # outlives a turn given up to more urgent work

    def write(save: Callable[[], None], boxes: int) -> None:
        check_output(out, Output.DETECTIONS)  # a file may have arrived since the name was chosen
        write_in_subprocess(save, out, boxes)

    def work(progress: Progress) -> None:
        if runner is None or upstream is None:
            if dataset.labels is None or dataset.results is None:
                raise InputError("There are no detections to export.")
            write(partial(save_results, out, dataset.labels, dataset.results), len(dataset.results))
            return
        for entry in entries[len(found) :]:
            progress(len(found) / len(entries))
            labelled = dataset if entry.path in dataset.image_of else None  # or the metrics would trace it again
            candidates = summarise(
                runner, stored, entry, upstream, lambda _: progress(len(found) / len(entries)), labelled
            ).candidates
            found.append(Postprocess.of(settings).apply(candidates).kept)
        photos, names = [entry.path for entry in entries if entry.path], runner.detector.info.class_names
        write(partial(save_detections, out, photos, names, found), sum(map(len, found)))

    workspace.network.submit(f"export {out}", work, done, f"Writing {out.name}", Priority.SOON)


def is_exporting(workspace: Workspace, out: Path) -> bool:
    return workspace.network.has(f"export {out}")


def settings_code(workspace: Workspace) -> str:
    """The arguments with which the detector's own library returns just the boxes that are drawn."""
    runner, settings, confidence = workspace.runner, workspace.settings, workspace.confidence
    if runner is None or not isinstance(detector := runner.detector, HasSettingsCode):
        raise InputError("This detector has no library that takes such settings as arguments.")
    if settings.nms != (usual := runner.detector.info.defaults.nms):
        raise InputError(f"Its library has no argument for {NMS_NAMES[settings.nms]}. Go back to {NMS_NAMES[usual]}.")
    # A floor keeps the scores above it, and detviz draws those that reach the confidence.
    floor = max(confidence if confidence == round(confidence, 3) else confidence - 1e-5, settings.score_floor)
    return detector.settings_code(
        replace(settings, score_floor=floor), workspace.input_size or runner.detector.info.input_size
    )
