"""The workspace's results, in forms that other programs take."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from detviz.datasets.apart import write_apart
from detviz.datasets.coco_writer import save_detections, save_results
from detviz.datasets.outputs import Output, check_output
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.pipeline.sieve import Detections, Sieve
from detviz.workspace.jobs import Priority
from detviz.workspace.survey import summarise
from detviz.workspace.workspace import Workspace


def export_detections(workspace: Workspace, out: Path, done: Callable[[None], object]) -> None:
    """Write, in the background, what `detviz detect` would for the open photos at the current settings."""
    album, runner, upstream, settings = workspace.album, workspace.runner, workspace.survey.upstream, workspace.settings
    entries, stored = [entry for entry in album.photos if entry.path], workspace.survey.cache
    found: list[Detections] = []  # outlives a turn given up to more urgent work

    def write(save: Callable[[], None], boxes: int) -> None:
        check_output(out, Output.DETECTIONS)  # a file may have arrived since the name was chosen
        write_apart(save, out, boxes)

    def work(progress: Progress) -> None:
        if runner is None or upstream is None:
            if album.labels is None or album.results is None:
                raise InputError("There are no detections to export.")
            write(partial(save_results, out, album.labels, album.results), len(album.results))
            return
        for entry in entries[len(found) :]:
            progress(len(found) / len(entries))
            labelled = album if entry.path in album.image_of else None  # or the figures would trace it again
            candidates = summarise(
                runner, stored, entry, upstream, lambda _: progress(len(found) / len(entries)), labelled
            ).candidates
            candidates = candidates[np.flatnonzero(candidates.scores > settings.score_floor)]
            found.append(Sieve.run(candidates, settings.nms_iou, settings.max_detections).kept)
        photos, names = [entry.path for entry in entries if entry.path], runner.detector.info.class_names
        write(partial(save_detections, out, photos, names, found), sum(map(len, found)))

    workspace.network.submit(f"export {out}", work, done, f"Writing {out.name}", Priority.SOON)


def is_exporting(workspace: Workspace, out: Path) -> bool:
    return workspace.network.has(f"export {out}")


def torchvision_keywords(workspace: Workspace) -> str:
    """The arguments with which a torchvision builder's model returns just the boxes that are drawn."""
    runner, settings = workspace.runner, workspace.settings
    if runner is None or not {"anchors", "points"} & set(runner.detector.info.stages):
        raise InputError("Only Faster R-CNN, RetinaNet and FCOS have torchvision builders.")
    model, transform = runner.detector.info, runner.detector.network.transform
    if not settings.use_centerness:
        raise InputError("torchvision's FCOS always ranks with centerness. Switch it back on first.")
    # torchvision keeps scores above its threshold, and detviz draws those that reach the confidence.
    confidence = (
        workspace.confidence if workspace.confidence == round(workspace.confidence, 3) else workspace.confidence - 1e-5
    )
    size = workspace.input_size or model.input_size
    keywords: dict[str, float] = {"min_size": size, "max_size": round(transform.max_size * size / model.input_size)}
    final = {
        "score_thresh": max(confidence, settings.score_floor),
        "nms_thresh": settings.nms_iou,
        "detections_per_img": settings.max_detections,
    }
    if "proposals" in model.stages:
        keywords |= {
            "rpn_pre_nms_top_n_test": settings.top_k,
            "rpn_score_thresh": settings.proposal_floor,
            "rpn_nms_thresh": settings.proposal_nms_iou,
            "rpn_post_nms_top_n_test": settings.max_proposals,
            **{f"box_{name}": value for name, value in final.items()},
        }
    else:
        keywords |= {"topk_candidates": settings.top_k, **final}
    return ", ".join(f"{name}={value:.6g}" for name, value in keywords.items())
