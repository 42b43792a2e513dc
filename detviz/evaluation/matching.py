"""Every match between detections and objects, at one IoU."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detviz.datasets.notes import counted
from detviz.datasets.tables import Labels, Results
from detviz.evaluation.confidence import ClassConfidences, limits_of
from detviz.evaluation.kernel import MATCHED, OVER_CAP, CandidatePairs, assign, find_pairs
from detviz.evaluation.protocols import AREA_RANGES, COCO_MAX_DETECTIONS, Protocol, check_settings
from detviz.evaluation.ranking import Ranking, count_reaching, rank
from detviz.ops.compiled import compiled

# A detection's outcome. It is ignored on a crowd region or a difficult object, and past the cap.
FALSE_ALARM, HIT, IGNORED = 0, 1, 2


class Counts(NamedTuple):
    """Per image or per class."""

    hits: np.ndarray
    false_alarms: np.ndarray
    misses: np.ndarray


@dataclass(frozen=True, eq=False)
class Matches:
    """Matching goes from the best score down, so a confidence only cuts this record short: it changes no match."""

    labels: Labels
    results: Results
    protocol: Protocol
    threshold: float
    cap: int | None
    outcome: np.ndarray  # per detection
    object: np.ndarray  # per detection: the row that it matched, else the best-overlapping one of its class, or -1
    iou: np.ndarray  # per detection: with that object
    taken_by: np.ndarray  # per object: the detection that hit it, or -1
    counted: np.ndarray  # per object: False if it is ignored, or of a class that the model lacks
    notes: tuple[str, ...]
    ranking: Ranking
    pairs: CandidatePairs

    @cached_property
    def objects_per_class(self) -> np.ndarray:
        return np.bincount(self.labels.classes[self.counted], minlength=len(self.labels.class_names))

    @cached_property
    def objects_per_image(self) -> np.ndarray:
        return np.bincount(self.labels.image_index[self.counted], minlength=len(self.labels.images))

    @cached_property
    def ranked_outcomes(self) -> np.ndarray:
        """Best score first, so that a confidence takes the start of them."""
        return self.outcome.take(self.ranking.by_score)

    def scores_of(self, detections: np.ndarray) -> np.ndarray:
        """NaN, which reaches no confidence, for a row of -1."""
        if not len(self.results):
            return np.full(len(detections), np.nan)
        return np.where(detections >= 0, self.results.scores.take(detections), np.nan)

    @cached_property
    def hit_scores(self) -> np.ndarray:
        """Per object: the score of the detection that hit it, or NaN."""
        return self.scores_of(self.taken_by)

    def object_limits(self, confidence: float) -> np.ndarray | float:
        """Per object: the confidence of its class."""
        return limits_of(confidence, self.labels.class_names, self.labels.classes)

    def shown(self, confidence: float, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Per detection, or for some rows: whether it reaches the confidence."""
        return self.results.scores[rows] >= limits_of(confidence, self.labels.class_names, self.results.classes[rows])

    def found(self, confidence: float = -np.inf) -> np.ndarray:
        """Per object: whether it is hit at this confidence."""
        return self.hit_scores >= self.object_limits(confidence)

    def missed(self, confidence: float = -np.inf) -> np.ndarray:
        """Per object: whether it counts and is not hit at this confidence."""
        return self.counted & ~self.found(confidence)

    def false_alarms(self, confidence: float = -np.inf) -> np.ndarray:
        """Per detection: whether it is a false alarm at this confidence."""
        return (self.outcome == FALSE_ALARM) & self.shown(confidence)

    def image_counts(self, confidence: float = -np.inf) -> Counts:
        return self._counts(self.ranking.ranked_images, self.objects_per_image, confidence)

    def class_counts(self, confidence: float = -np.inf) -> Counts:
        return self._counts(self.ranking.ranked_classes, self.objects_per_class, confidence)

    def reaching(self, confidence: float, ranked: np.ndarray, ranked_scores: np.ndarray) -> np.ndarray | slice:
        """Which of some rows, best first, are shown. For one confidence that is their start, found by bisection."""
        if isinstance(confidence, ClassConfidences):
            return self.shown(confidence, ranked)
        return slice(int(count_reaching(ranked_scores, confidence)))

    def _counts(self, ranked_groups: np.ndarray, objects: np.ndarray, confidence: float) -> Counts:
        reaching = self.reaching(confidence, self.ranking.by_score, self.ranking.ranked_scores)
        counts = _tally(ranked_groups[reaching], self.ranked_outcomes[reaching], len(objects))
        return Counts(counts[:, HIT], counts[:, FALSE_ALARM], objects - counts[:, HIT])


@compiled()
def _tally(groups: np.ndarray, outcomes: np.ndarray, group_count: int) -> np.ndarray:
    counts = np.zeros((group_count, IGNORED + 1), np.int32)
    for position, group in enumerate(groups):
        counts[np.uint32(group), np.uint8(outcomes[position])] += 1
    return counts.astype(np.int64)


def match(
    labels: Labels,
    results: Results,
    protocol: str = "coco",
    iou: float = 0.5,
    max_detections: int | None = None,
    *,
    after: Matches | None = None,
) -> Matches:
    """Match by a protocol's rules.

    What `after` knows of the same tables is taken over, so that another IoU costs no new sort and no new overlaps.
    """
    rules = check_settings(protocol, iou, max_detections)
    ranking = ranking_of(results, after)
    if after and (after.labels, after.results, after.protocol.name, after.cap) == (
        labels,
        results,
        protocol,
        max_detections,
    ):
        pairs, notes = after.pairs, after.notes
    else:
        least_iou, ranges = sys.float_info.min, AREA_RANGES[:1]
        pairs = find_pairs(labels, results, ranking, rules, least_iou, ranges, max_detections, with_objects=True)
        notes = (note,) if (note := cap_note(results, pairs.flags, max_detections)) else ()
    lanes = assign(pairs, np.array([iou], np.float64))
    outcome = (lanes.flags & (MATCHED | OVER_CAP | 1) != 0).view(np.int8) * np.int8(IGNORED)
    matched = np.flatnonzero(lanes.flags & MATCHED != 0)
    hits = matched[lanes.hits[matched] != 0]
    outcome[hits] = HIT
    taken_by = np.full(len(labels), -1, np.int32)
    taken_by[lanes.objects[hits]] = hits
    is_counted = lanes.counted[0] & ~np.isin(labels.classes, results.lacking_classes)
    record = outcome, lanes.objects, lanes.ious, taken_by, is_counted
    return Matches(labels, results, rules, iou, max_detections, *record, notes, ranking, pairs)


def ranking_of(results: Results, after: Matches | None) -> Ranking:
    return after.ranking if after and after.results is results else rank(results)


def cap_note(results: Results, flags: np.ndarray, max_detections: int | None) -> str | None:
    """Says how many detections the cap left out, if any. `flags` are the kernel's, one for each detection."""
    images = results.image_index[flags & OVER_CAP != 0]
    if not len(images):
        return None
    return (
        f"The cap of {max_detections or COCO_MAX_DETECTIONS} for each image and class left out "
        f"{counted(len(images), 'detection')} in {counted(len(np.unique(images)), 'image')}. "
        "Raise it (--max-detections) to count them."
    )
