"""Each stage's title, count and view. Views are chosen by the stages that a detector declares, never by its name."""

from importlib import import_module

from detviz.datasets.notes import counted
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.prose import short_count
from detviz.workspace.workspace import Workspace


def title_of(stage: str) -> str:
    return {"roi": "RoI", "nms": "NMS"}.get(stage, stage.capitalize())


def view_class(stage: str, model: ModelInfo | None) -> type[StageView]:
    """A stage's view is `NameView` in `NAME/view.py`, imported when first shown."""
    if stage == "proposals" and model and model.prior is PriorKind.REGION:
        stage = "search"
    if stage == "scores" and model and model.prior is PriorKind.CANDIDATE:
        stage = "candidates"
    if stage == "input" and model and model.tile:
        stage = "tiles"
    return getattr(import_module(f"detviz.ui.stages.{stage}.view"), f"{stage.capitalize()}View")


def count_of(stage: str, workspace: Workspace) -> str:
    """What a stage passes on, for the strip's funnel."""
    if (replay := workspace.replay) is None:
        matched = workspace.matched if stage == "detections" else None
        return short_count(matched.shown(workspace.confidence)) if matched else ""
    trace = replay.trace
    match stage:
        case "network":
            return f"{len(trace.model.architecture.blocks)} blocks"
        case "input" if trace.tiling:
            return counted(trace.tiling.tile_count, "tile")
        case "input":
            return "{}×{}".format(*trace.transform.resized)
        case "features" if "pyramid" in trace.model.stages:
            return "backbone"
        case "features":
            return f"{len(trace.levels)} map{'s' * (len(trace.levels) > 1)}"
        case "pyramid":
            return f"{trace.levels[0].name}–{trace.levels[-1].name}"
        case "anchors" | "points" | "queries":
            return short_count(len(trace.priors))
        case "prompt":
            return counted(len(trace.model.class_names), "phrase")
        case "proposals" if replay.proposals:
            return short_count(len(replay.proposals.kept))
        case "roi" if trace.pooling:
            return f"{trace.pooling.bins}×{trace.pooling.bins}"
        case "warp" if trace.warping:
            return f"{trace.warping.crop_size}×{trace.warping.crop_size}"
        case "merge" | "scores":
            return short_count(len(replay.nms.candidates)) + "…" * (not replay.complete)
        case "detections":
            return short_count(replay.detections.reaching(workspace.confidence))
        case "losses":
            return f"{len(trace.model.architecture.losses)} terms"
        case "nms":
            return short_count(len(replay.detections)) + "…" * (not replay.complete)
    return ""
