from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from detviz.datasets.tables import ImageEntry, Labels
from detviz.evaluation.scoring import Scoring
from detviz.workspace.experiments.mining_rounds import Recipe, choose_photos, mine
from detviz.workspace.experiments.region_features import Described

OBJECT = np.array([[0, 0, 10, 10]], np.float32)
REGIONS = OBJECT + 20 * np.arange(200, dtype=np.float32)[:, None]  # the first lies on the object, and no two touch
LOOK_ALIKES = slice(1, 3)
RECIPE = Recipe(0, per_round=4, cost=100)


def labelled(classes):
    images = tuple(ImageEntry(f"{n}.jpg", Path(f"{n}.jpg"), 4000, 4000) for n in range(len(classes)))
    table = {"image_index": np.arange(len(classes)), "boxes": OBJECT.repeat(len(classes), axis=0), "classes": classes}
    return Labels(images=images, class_names=("cat", "dog"), **table)


def described(seed):
    centres = np.tile([-4.0, 0], (len(REGIONS) + 1, 1))
    centres[[0, -1]], centres[LOOK_ALIKES] = (4, 0), (5, 4)
    features = np.random.default_rng(seed).normal(centres, 0.2).astype(np.float32)
    return Described(REGIONS, features[:-1], OBJECT, features[-1:])


def run(photos, held_out, labels=None):
    labels = labelled([0] * len(photos)) if labels is None else labels
    return mine(labels, photos, np.array(held_out), RECIPE, 0.3, Scoring("voc", 0.5, None), lambda _: None)


def test_mining_adds_the_look_alikes_and_lifts_the_held_out_curve():
    photos = [described(seed) for seed in range(3)]
    outcome = run(photos, [False, True, False])
    first, second = outcome.rounds[:2]
    assert sorted(second.added.boxes.tolist()) == sorted(REGIONS[LOOK_ALIKES].tolist() * 2)
    assert sorted(second.added.image_index) == [0, 0, 2, 2]
    expected = average_precision_score(np.arange(len(REGIONS)) == 0, first.svm.margins(photos[1].features))
    for curve in (first.held_out.examples, first.held_out.detections):
        assert curve.ap == pytest.approx(expected) == pytest.approx(1 / 3)
    assert (second.held_out.examples.ap, second.held_out.detections.ap) == (1, 1)
    assert (first.held_out.examples.objects, first.fitted.detections.objects) == (1, 2)
    assert [first.held_out.false_positives, first.fitted.false_positives, second.held_out.false_positives] == [2, 4, 0]


def test_held_out_photos_do_not_reach_the_svm():
    one, other = (run([described(0), described(seed)], [False, True]) for seed in (1, 2))
    np.testing.assert_array_equal(one.rounds[-1].svm.weights, other.rounds[-1].svm.weights)


def test_there_is_no_held_out_curve_without_a_held_out_object():
    outcome = run([described(0), described(1)], [False, True], labelled([0, 1]))
    assert [each.held_out for each in outcome.rounds] == [None] * len(outcome.rounds)


def test_regions_inside_a_crowd_of_the_class_are_no_negatives():
    boxes = [OBJECT[0], [15, 15, 55, 55]]
    labels = labelled([0]).take(np.array([0, 0]), boxes=boxes, crowd=[False, True])
    assert run([described(0)], [False], labels).negative_count == len(REGIONS) - 3


def test_photos_with_the_class_come_two_to_one_and_a_third_is_held_out():
    classes = np.array([1] * 30 + [0] * 20)
    images, held_out = map(np.array, zip(*choose_photos(labelled(classes), Recipe(0, photos=18)), strict=True))
    assert np.bincount(classes[images]).tolist() == [12, 6]
    assert np.bincount(classes[images[held_out]]).tolist() == [4, 2]
    assert (classes[images[0]], held_out[0]) == (0, False)
