"""One class's SVM, fitted on some photos' features, and measured after each round of mining."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.curves import Curve
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.protocols import PROTOCOLS
from detviz.evaluation.scoring import Scoring
from detviz.ops.boxes import area, intersection
from detviz.ops.nms import SURVIVED, suppress
from detviz.pipeline.head import Progress
from detviz.training.region_labels import RegionExamples, learnable
from detviz.training.svm import MiningRound, mine_hard_negatives
from detviz.workspace.experiments.region_features import Described

MOST_ROUNDS = 8
_HELD_OUT_EVERY = 3


class Recipe(NamedTuple):
    class_number: int
    """As the labels number it."""
    photos: int = 24
    regions: int = 300
    per_round: int = 20
    cost: float = 1.0


def choose_photos(labels: Labels, recipe: Recipe) -> list[tuple[int, bool]]:
    """Image numbers, each with whether it is held out: two photos with the class to one without, where there are.

    The second of every three of either kind is held out, so any first part of the list is balanced too.
    """
    present = np.array([entry.path is not None for entry in labels.images], bool)
    has_class = np.zeros(len(present), bool)
    has_class[labels.image_index[learnable(labels) & (labels.classes == recipe.class_number)]] = True
    turns = [
        (place / pace, int(image), place % _HELD_OUT_EVERY == 1)
        for pace, members in ((2, present & has_class), (1, present & ~has_class))
        for place, image in enumerate(np.flatnonzero(members)[: recipe.photos])
    ]
    return [(image, held_out) for _, image, held_out in sorted(turns, key=lambda turn: turn[0])[: recipe.photos]]


@dataclass(frozen=True, eq=False)
class Regions:
    """N boxes of several photos."""

    image_index: np.ndarray
    boxes: np.ndarray

    def __len__(self) -> int:
        return len(self.boxes)


class Measure(NamedTuple):
    """How one SVM does on some photos."""

    examples: Curve
    """Its own task: the labelled boxes ranked among the negatives."""
    detections: Curve
    """The regions alone, after NMS, matched with the objects. A badly placed box counts against it here."""
    false_positives: int


@dataclass(frozen=True, eq=False)
class Round:
    svm: MiningRound
    added: Regions
    fitted: Measure
    held_out: Measure | None
    """None where no held-out photo has an object of the class."""
    margins: np.ndarray
    """Of all the examples, which `svm.added` indexes."""


@dataclass(frozen=True, eq=False)
class MiningResult:
    recipe: Recipe
    protocol: str
    labels: Labels
    """Of the photos that took part; `Regions.image_index` counts among them."""
    held_out: np.ndarray
    """Per photo."""
    positives: Regions
    negative_count: int
    rounds: list[Round]
    """Empty if the fitted photos lack a positive or a negative."""
    is_positive: np.ndarray
    is_negative: np.ndarray
    """These two go by example, and are false on held-out photos."""


def mine(
    labels: Labels,
    described: list[Described],
    held_out: np.ndarray,
    recipe: Recipe,
    nms_iou: float,
    scoring: Scoring,
    progress: Progress,
) -> MiningResult:
    """`described` and `held_out` go by the images of `labels`."""
    parts = [_examples(labels, image, each, recipe) for image, each in enumerate(described)]
    image_index = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    boxes, features, is_region, positive, negative = map(np.concatenate, zip(*parts, strict=True))
    is_held_out, recall_points = held_out[image_index], PROTOCOLS[scoring.protocol].recall_points

    def measure(margins: np.ndarray, photos: np.ndarray) -> Measure:
        rows = np.flatnonzero(photos[image_index])
        rows = rows[np.argsort(-margins[rows], kind="stable")]
        ranked, regions = rows[(positive | negative)[rows]], rows[is_region[rows]]
        examples = Curve(ranked, margins[ranked], positive[ranked], int(positive[ranked].sum()), recall_points)
        kept = regions[suppress(boxes[regions], image_index[regions], nms_iou)[0] == SURVIVED]
        classes, images = np.full(len(kept), recipe.class_number), np.flatnonzero(photos)
        found = Results(image_index=image_index[kept], boxes=boxes[kept], scores=margins[kept], classes=classes)
        detections = Metrics.of(labels.subset(images), found.subset(images), scoring).curves
        false_positives = int(np.sum(negative[rows] & (margins[rows] > 0)))
        return Measure(examples, detections.of_class(recipe.class_number), false_positives)

    taught, eligible = positive & ~is_held_out, negative & ~is_held_out
    rounds: list[Round] = []
    if taught.any() and eligible.any():
        fits = mine_hard_negatives(
            features[taught],
            features,
            eligible=eligible,
            rounds=MOST_ROUNDS,
            per_round=recipe.per_round,
            cost=recipe.cost,
        )
        for svm in fits:
            progress(len(rounds) / MOST_ROUNDS)
            margins, added = svm.margins(features), Regions(image_index[svm.added], boxes[svm.added])
            unseen = measure(margins, held_out) if (positive & is_held_out).any() else None
            rounds.append(Round(svm, added, measure(margins, ~held_out), unseen, margins))
    return MiningResult(
        recipe,
        scoring.protocol,
        labels,
        held_out,
        Regions(image_index[taught], boxes[taught]),
        int(eligible.sum()),
        rounds,
        taught,
        eligible,
    )


def _examples(labels: Labels, image: int, described: Described, recipe: Recipe) -> tuple[np.ndarray, ...]:
    """One photo's boxes, their features, and which are regions, positives and negatives."""
    rows, regions = labels.rows_of(image), described.regions[: recipe.regions]
    own = labels.classes[rows] == recipe.class_number
    examples = RegionExamples.for_svm(regions, described.objects, own[learnable(labels)[rows]])
    # A box inside a crowd of the class may well be one of its members, so it is no negative.
    crowds = labels.boxes[rows[own & labels.crowd[rows]]]
    in_crowd = (area(intersection(examples.boxes[:, None], crowds[None])) > area(examples.boxes)[:, None] / 2).any(
        axis=1
    )
    features = np.concatenate([described.features[: len(regions)], described.object_features])
    is_region = np.arange(len(features)) < len(regions)
    return examples.boxes, features, is_region, examples.positive, examples.negative & ~in_crowd
