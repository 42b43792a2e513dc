"""The numbers that a lesson may quote, each worked out from the run that is on show."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from detviz.evaluation.matching import FALSE_ALARM, HIT
from detviz.evaluation.metrics import Metrics
from detviz.ops.assignment import NEGATIVE
from detviz.ops.boxes import area, centres, iou, sizes
from detviz.ops.coding import sigmoid
from detviz.ops.roi import roi_pool
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.focal import CROSS_ENTROPY, EASY_SCORE, TORCHVISION, Group, LogitHistogram
from detviz.pipeline.memo import remember_last
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.pyramid import home_levels
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Replay, Trace
from detviz.workspace.lessons.filling import Lack, Lacking
from detviz.workspace.photo_matching import MatchedDetections, Objects, PhotoMatcher
from detviz.workspace.workspace import Workspace

Value = TypeVar("Value")
_SAME_OBJECT_IOU = 0.5
_NUDGE = 30  # pixels
_LOOSE_NMS, _LOW_CONFIDENCE, _STRICT_MATCH = 0.9, 0.1, 0.75
_CLEAR_MARGIN = 0.12  # of IoU from the limit, so that the eye can tell which side a box is on


def _given(value: Value | None, what: Lack = "detector") -> Value:
    if value is None:
        raise Lacking(what)
    return value


class Tally(NamedTuple):
    hits: int
    false_alarms: int
    misses: int

    @classmethod
    def of(cls, matched: MatchedDetections, confidence: float) -> "Tally":
        outcomes = matched.outcome[: matched.shown(confidence)]
        counts = (outcomes == HIT, outcomes == FALSE_ALARM, matched.missed(confidence))
        return cls(*(int(np.count_nonzero(each)) for each in counts))

    @property
    def precision(self) -> float:
        return self.hits / _given(self.hits + self.false_alarms or None, "object")

    @property
    def recall(self) -> float:
        return self.hits / _given(self.hits + self.misses or None, "labels")


class Facts:
    """Of the workspace as it is when asked. The lesson's object is the confident detection at `place`, or the best."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.place: np.ndarray | None = None
        self._strict = PhotoMatcher()

    def __call__(self, name: str) -> Any:
        value = FACTS[name](self)
        return value.item() if isinstance(value, np.generic) else value

    @property
    def replay(self) -> Replay:
        workspace = self.workspace
        is_coming = workspace.runner and workspace.current and not workspace.obstacle
        replay = _given(workspace.replay, "time" if is_coming else "detector")
        return _given(replay if replay.complete else None, "time")

    @property
    def trace(self) -> Trace:
        return self.replay.trace

    @property
    def grid(self) -> PriorGrid:
        return _given(self.trace.grid)

    @property
    def dense(self) -> DenseOutput:
        return _given(self.trace.dense)

    @property
    def shown(self) -> int:
        return self.replay.detections.reaching(self.workspace.confidence)

    # The lesson's object

    @property
    def row(self) -> int:
        """Among the detections. It stays the object while the user moves the confidence."""
        found = self.replay.detections
        count = _given(found.reaching(self.trace.model.confidence) or None, "object")
        overlaps = np.zeros(1) if self.place is None else iou(found.boxes[:count], self.place)
        return int(overlaps.argmax()) if overlaps.max() >= _SAME_OBJECT_IOU else 0

    @property
    def box(self) -> np.ndarray:
        return self.replay.detections.boxes[self.row]

    @property
    def input_box(self) -> np.ndarray:
        return self.trace.transform.to_input(self.box)

    @property
    def source(self) -> int:
        return int(self.replay.detections.sources[self.row])

    @property
    def label(self) -> int:
        return int(self.replay.detections.labels[self.row])

    @property
    def level(self) -> int:
        return int(home_levels(self.trace, self.input_box[None])[0]) if self.grid else 0

    @property
    def candidate(self) -> int:
        return int(self.replay.nms.kept_rows[self.row])

    @property
    def rival(self) -> int:
        """A lesser candidate of its class, whose overlap with it is near the NMS limit but clearly on one side."""
        found, first = self.replay.nms.candidates, self.candidate + 1
        overlaps = iou(found.nms_boxes[first:], found.nms_boxes[first - 1])
        gaps = np.abs(overlaps - self.trace.model.defaults.nms_iou)
        rows = np.flatnonzero((found.labels[first:] == self.label) & (overlaps > 0))
        _given(len(rows) or None, "example")
        return first + int(rows[(gaps[rows] + (gaps[rows] < _CLEAR_MARGIN)).argmin()])

    @property
    def region(self) -> np.ndarray:
        return _given(self.trace.region_head).regions(np.array([self.source]))[0]

    @property
    def input_region(self) -> np.ndarray:
        return self.trace.transform.to_input(self.region)

    @property
    def stride(self) -> float:
        """Of the map that its region is cut from."""
        pooling = _given(self.trace.pooling)
        return 1 / pooling.scales[int(pooling.choose(self.input_region))]

    @property
    def snap(self) -> float:
        """The farthest that RoIPool's rounding moves a side of its region, in input pixels."""
        cells = self.input_region / self.stride
        return float(np.abs(roi_pool(np.zeros((1, 1)), cells, 1).rounded - cells).max() * self.stride)

    @property
    def prior(self) -> np.ndarray:
        return self.trace.transform.to_photo(self.grid.input_boxes[self.source])

    @property
    def proposals(self) -> np.ndarray:
        return _given(self.replay.proposals).kept.boxes

    def after_layer(self, layer: int) -> np.ndarray:
        return _given(self.trace.queries).layers[layer].boxes(np.array([self.source]), np.array([self.label]))[0]

    # Against the labels

    @property
    def objects(self) -> Objects:
        """Labels of which the detector knows no class are as good as none."""
        objects = _given(self.workspace.objects, "labels")
        return _given(objects if (objects.labels >= 0).any() else None, "labels")

    @property
    def truth(self) -> np.ndarray:
        """The labelled object of its class that it overlaps most."""
        overlaps = iou(self.objects.boxes, self.box) * (self.objects.labels == self.label) * ~self.objects.table.crowd
        return self.objects.boxes[_given(overlaps.argmax() if overlaps.any() else None, "example")]

    def tally(self, confidence: float | None = None, match_iou: float | None = None) -> Tally:
        workspace, replay = self.workspace, self.replay
        matched = workspace.matched if self.objects else None
        if match_iou and workspace.photo:
            scoring = workspace.scoring._replace(iou=match_iou)
            matched = self._strict.matched(workspace.dataset, workspace.photo.key, replay, scoring)
        return Tally.of(_given(matched, "labels"), workspace.confidence if confidence is None else confidence)

    @property
    def metrics(self) -> Metrics:
        """Of the open photos that the detector has been through so far."""
        workspace = self.workspace
        _given(workspace.dataset.labelled_photos or None, "labels")
        metrics = _given(workspace.metrics, "time")
        _given(metrics.curves.overall.objects or None, "labels")
        return metrics

    @remember_last
    def _assigned(self, trace: Trace, objects: Objects) -> tuple[Targets, np.ndarray]:
        targets = Targets.among(trace.transform, objects.boxes, objects.labels, objects.table.crowd)
        _given(len(targets) or None, "labels")
        return targets, _given(trace.model.anchor_rule).assign(self.grid.input_boxes, targets.input_boxes)

    @property
    def assignment(self) -> np.ndarray:
        return self._assigned(self.trace, self.objects)[1]

    @remember_last
    def _histogram(self, trace: Trace, objects: Objects) -> LogitHistogram:
        targets, assignment = self._assigned(trace, objects)
        dense = _given(None if trace.region_head or self.dense.uses_softmax else self.dense)
        return LogitHistogram.take(dense.logits, dense.best_keys, assignment, targets.labels_of(assignment, -1))

    @property
    def histogram(self) -> LogitHistogram:
        return self._histogram(self.trace, self.objects)

    # At other settings

    def shown_with(self, **settings: Any) -> int:
        """With no limit on their number."""
        replay = self.trace.replay(self.replay.settings, after=self.replay, max_detections=1 << 30, **settings)
        return replay.detections.reaching(self.workspace.confidence)

    def milliseconds(self, lap: str) -> float:
        return 1000 * _given(self.trace.timings.get(lap))


FACTS: dict[str, Callable[[Facts], Any]] = {
    "model.title": lambda f: f.trace.model.title,
    "model.classes": lambda f: len(f.trace.model.class_names) - f.trace.model.first_label,
    "model.picks": lambda f: _given(f.trace.model.alignment_rule).picks,
    "model.side_bins": lambda f: _given(f.dense.side_logits).shape[-1],
    "confidence": lambda f: f.workspace.confidence,
    "nms_iou": lambda f: f.replay.settings.nms_iou,
    "match_iou": lambda f: f.workspace.match_iou,
    "photo.size": lambda f: "{}×{}".format(*f.trace.transform.photo),
    "photo.objects": lambda f: len(f.objects),
    "input.size": lambda f: "{}×{}".format(*f.trace.transform.resized),
    "input.padded": lambda f: "{}×{}".format(*f.trace.transform.padded),
    # The lesson's object
    "object.box": lambda f: f.box,
    "object.class": lambda f: f.trace.model.class_names[f.label],
    "object.score": lambda f: f.replay.detections.scores[f.row],
    "object.size": lambda f: "{:.0f}×{:.0f}".format(*sizes(f.box)),
    "object.input_size": lambda f: "{:.0f}×{:.0f}".format(*sizes(f.input_box)),
    "object.side": lambda f: np.sqrt(area(f.input_box)),
    "object.reach": lambda f: sizes(f.input_box).max() / 2,
    "object.level": lambda f: f.trace.levels[f.level].name,
    "object.level_index": lambda f: f.level,
    "object.victims": lambda f: len(f.replay.nms.victims(f.candidate)),
    "nudged.box": lambda f: f.box + _NUDGE,
    "nudged.pixels": lambda f: _NUDGE,
    "nudged.iou": lambda f: iou(f.box, f.box + _NUDGE),
    "truth.box": lambda f: f.truth,
    "truth.iou": lambda f: iou(f.box, f.truth),
    "rival.box": lambda f: f.replay.nms.candidates.nms_boxes[f.rival],
    "rival.score": lambda f: f.replay.nms.candidates.scores[f.rival],
    "rival.iou": lambda f: iou(*f.replay.nms.candidates.nms_boxes[[f.rival, f.candidate]]),
    "rival.is_over_limit": lambda f: f("rival.iou") > f("nms_iou"),
    # Counts
    "candidates": lambda f: len(f.replay.nms.candidates),
    "kept": lambda f: len(f.replay.detections),
    "shown": lambda f: f.shown,
    "shown.loose": lambda f: f.shown_with(nms="greedy", nms_iou=_LOOSE_NMS),
    "shown.loose_gain": lambda f: f("shown.loose") - f.shown,
    "shown.nms_loss": lambda f: f.shown_with(nms="none") - f.shown_with(nms="greedy", nms_iou=0.5),
    "hits": lambda f: f.tally().hits,
    "false_alarms": lambda f: f.tally().false_alarms,
    "misses": lambda f: f.tally().misses,
    "precision": lambda f: f.tally().precision,
    "recall": lambda f: f.tally().recall,
    "low.precision": lambda f: f.tally(_LOW_CONFIDENCE).precision,
    "low.recall": lambda f: f.tally(_LOW_CONFIDENCE).recall,
    "low.recall_gain": lambda f: f("low.recall") - f("recall"),
    "strict.hits": lambda f: f.tally(match_iou=_STRICT_MATCH).hits,
    "strict.hits_gain": lambda f: f("strict.hits") - f("hits"),
    "dataset.photos": lambda f: _given(len(f.workspace.dataset.labelled_photos) or None, "labels"),
    "dataset.map": lambda f: f.metrics.curves.mean_ap,
    "dataset.done": lambda f: len(f.metrics.matches.labels.images),
    "dataset.match_iou": lambda f: f.metrics.scoring.iou,
    # Two stages
    "proposals": lambda f: len(f.proposals),
    "proposals.cover": lambda f: area(f.proposals).sum(dtype=np.float64) / np.prod(f.trace.transform.photo),
    "region.box": lambda f: f.region,
    "region.size": lambda f: "{:.0f}×{:.0f}".format(*sizes(f.region)),
    "region.aspect": lambda f: np.divide(*sizes(f.region)),
    "region.iou": lambda f: iou(f.region, f.box),
    "region.truth_iou": lambda f: iou(f.region, f.truth),
    "region.gain": lambda f: f("truth.iou") - f("region.truth_iou"),
    "region.input_width": lambda f: sizes(f.input_region)[0],
    "region.stride": lambda f: round(f.stride),
    "region.cells": lambda f: sizes(f.input_region)[0] / f.stride,
    "region.snap": lambda f: f.snap,
    "warp.size": lambda f: _given(f.trace.warping).crop_size,
    "pool.bins": lambda f: _given(f.trace.pooling).bins,
    "pool.field": lambda f: _given(_given(f.trace.pooling).receptive_field),
    "time.backbone": lambda f: f.milliseconds("backbone"),
    "time.proposals": lambda f: f.milliseconds("proposals"),
    "time.head": lambda f: f.milliseconds("head"),
    "time.slowest": lambda f: np.argmax([f.milliseconds(lap) for lap in ("proposals", "backbone", "head")]),
    # Maps, and what stands on them
    "map.size": lambda f: "{}×{}".format(*_given(next(iter(f.trace.levels), None)).shape),
    "map.stride": lambda f: round(_given(next(iter(f.trace.levels), None)).stride[0]),
    "levels": lambda f: len(f.trace.levels),
    "levels.names": lambda f: ", ".join(level.name for level in f.grid.levels),
    "levels.finest_share": lambda f: f.grid.starts[1] / len(f.grid),
    "levels.ranges": lambda f: ", ".join(
        f"{level.name} {low:.0f}–{high:.0f}".replace("inf", "∞")
        for level, (low, high) in zip(f.grid.levels, _given(f.grid.ranges), strict=True)
    ),
    "priors": lambda f: len(f.trace.priors),
    "priors.per_cell": lambda f: f.grid.per_cell[0],
    "priors.quiet_share": lambda f: np.mean(f.dense.class_scores(f.dense.best_keys) < EASY_SCORE),
    "prior.box": lambda f: f.prior,
    "prior.point": lambda f: centres(f.prior),
    "prior.iou": lambda f: iou(f.prior, f.box),
    "prior.class_score": lambda f: f.dense.class_scores(f.dense.keys[f.source, f.label]),
    "prior.centerness": lambda f: sigmoid(_given(f.dense.centerness_logits)[f.source]),
    "anchors.positive": lambda f: np.count_nonzero(f.assignment >= 0),
    "anchors.negative": lambda f: np.count_nonzero(f.assignment == NEGATIVE),
    "anchors.positive_share": lambda f: np.mean(f.assignment >= 0),
    "easy_share.plain": lambda f: f.histogram.shares(CROSS_ENTROPY)[Group.EASY_BACKGROUND],
    "easy_share.focal": lambda f: f.histogram.shares(TORCHVISION)[Group.EASY_BACKGROUND],
    "query.layers": lambda f: len(_given(f.trace.queries).layers),
    "query.first_box": lambda f: f.after_layer(0),
    "query.first_iou": lambda f: iou(f.after_layer(0), f.after_layer(-1)),
}
