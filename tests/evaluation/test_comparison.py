from dataclasses import replace

import numpy as np
import pytest
from coco_cases import random_case, write_case

import detviz
from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.evaluation.bootstrap import Interval, ResampledAps, class_means, draw_weights
from detviz.evaluation.calibration import hit_log_odds, reliability, sigmoid
from detviz.evaluation.matching import match
from detviz.evaluation.protocols import Rules
from detviz.evaluation.slices import share_interval, slices


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    paths = write_case(tmp_path_factory.mktemp("case"), *random_case(3, 30, 5, 4, 25, score_digits=12))
    labels = detviz.load_labels(paths[0])
    labels = replace(labels, difficult=np.arange(len(labels)) % 9 == 0)
    return labels, detviz.load_detections(paths[1], labels, as_is=True)


def scene(objects, *runs, images=2):
    """Objects are (image, class, left), and detections have a score too. Boxes are 50×50."""

    def columns(rows):
        rows = np.array(rows, float).reshape(len(rows), -1)
        return {"image_index": rows[:, 0], "classes": rows[:, 1], "boxes": rows[:, 2:3] * [1, 0, 1, 0] + [0, 0, 50, 50]}

    entries = tuple(ImageEntry(f"{number}.jpg") for number in range(images))
    labels = Labels(images=entries, class_names=("cat", "dog"), **columns(objects))
    return labels, *(Results(**columns(run), scores=[row[3] for row in run]) for run in runs)


@pytest.mark.parametrize(
    ("protocol", "iou", "cap"), [("coco", None, None), ("coco", 0.6, 2), ("voc", None, None), ("voc07", 0.4, None)]
)
def test_weights_give_what_evaluating_the_drawn_photos_gives(case, protocol, iou, cap):
    labels, results = case
    (weights,) = draw_weights(len(labels.images), 25)
    aps = ResampledAps(match(labels, results), Rules.of(protocol, iou, cap))(weights)
    for resample, mean in enumerate(class_means(aps)):
        drawn = np.repeat(np.arange(len(weights)), weights[:, resample])
        plain = detviz.evaluate(labels.subset(drawn), results.subset(drawn), protocol, iou, cap)
        assert mean == pytest.approx(plain.mean_ap, abs=1e-12) and len(drawn) == len(labels.images)
        known = {name: ap for name, ap in zip(labels.class_names, aps[:, resample], strict=True) if not np.isnan(ap)}
        assert known == pytest.approx(plain.per_class, abs=1e-12)


def test_the_interval_agrees_with_a_plain_bootstrap_of_other_draws(case):
    labels, old = case
    new, random, changes = old.take(np.arange(len(old)) % 3 > 0), np.random.default_rng(7), []
    for _ in range(300):
        drawn = random.integers(len(labels.images), size=len(labels.images))
        first, second = (detviz.evaluate(labels.subset(drawn), run.subset(drawn), "voc").mean_ap for run in (old, new))
        changes.append(second - first)
    plain, own = Interval.of(np.array(changes)), detviz.compare(labels, old, new, "voc").interval
    assert own == pytest.approx(plain, abs=0.15 * (plain.high - plain.low))


def test_a_run_does_not_differ_from_itself(case):
    same = detviz.compare(case[0], case[1], case[1], confidence=0.2)
    assert same.interval == (0, 0) and "same mAP" in same.verdict
    assert not (len(same.lost_rows) or len(same.gained_rows) or len(same.new_false_rows))
    assert same.mean_ap[0] == detviz.evaluate(*case).mean_ap


def test_what_was_lost_gained_and_newly_wrong():
    labels, old, new = scene(
        [(0, 0, 0), (0, 1, 100), (1, 0, 0)],
        [(0, 0, 0, 0.9), (0, 1, 100, 0.4), (1, 0, 0, 0.9), (1, 1, 200, 0.8), (1, 1, 400, 0.8)],
        [(0, 0, 0, 0.3), (0, 1, 100, 0.6), (1, 0, 0, 0.9), (1, 1, 203, 0.7), (1, 0, 400, 0.8)],
    )
    changed = detviz.compare(labels, old, new)
    assert (changed.lost_rows.tolist(), changed.gained_rows.tolist()) == ([0], [1])
    assert (changed.new_false_rows.tolist(), changed.gone_false_rows.tolist()) == ([4], [4])
    assert changed.lost["image"].tolist() == ["0.jpg"] and "cannot tell" in changed.verdict
    assert not len(changed.at((0.5, 0.3)).lost_rows)


def test_a_class_that_one_model_lacks_counts_for_neither():
    labels, old, new = scene([(0, 0, 0), (0, 1, 100)], [(0, 0, 0, 0.9)], [(0, 0, 0, 0.9)])
    changed = detviz.compare(labels, old, replace(new, lacking_classes=(1,)))
    assert changed.mean_ap == (1, 1) and "dog" in changed.notes[0]


def test_runs_on_two_splits_are_not_compared():
    labels, old, new = scene([(0, 0, 0), (1, 0, 0)], [(0, 0, 0, 0.9)], [(1, 0, 0, 0.9)])
    labels = replace(labels, splits={"train": np.array([0]), "val": np.array([1])})
    with pytest.raises(detviz.InputError, match="split train, and B's of val"):
        detviz.compare(labels, old, new)
    assert detviz.compare(labels, new, new).mean_ap == (1, 1)


def test_a_report_has_a_row_for_each_object_and_detection():
    report = detviz.evaluate(*scene([(0, 0, 0), (1, 1, 0)], [(1, 0, 0, 0.8), (0, 0, 5, 0.9)]))
    objects, detections = (
        {name: column.tolist() for name, column in each.items()} for each in (report.objects, report.detections)
    )
    assert (objects["class"], objects["found"], objects["detection"]) == (["cat", "dog"], [True, False], [1, -1])
    assert objects["iou"][0] == pytest.approx(45 / 55)
    assert detections["outcome"] == ["false positive", "true positive"]
    assert (detections["error"], detections["object"]) == (["class", None], [1, 0])


def test_the_weakest_slice_comes_first():
    objects = [(image, 0, left) for image in range(12) for left in (0, 10, 200)]
    labels, run = scene(objects, [(image, 0, left, 0.9) for image in range(12) for left in (0, 200)], images=12)
    crowded, *_, alone = slices(match(labels, run), 0.5, np.linspace(0, 0.5, 12))
    assert (crowded.kind, crowded.objects, crowded.recall) == ("crowding", 24, 0.5)
    assert (alone.name, alone.recall) == ("touching no other", 1)
    assert share_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998


def test_scores_that_are_too_high_are_seen_and_scaled_back():
    random = np.random.default_rng(0)
    scores = random.uniform(0.05, 0.99, 4000)
    is_hit = random.random(4000) < (truth := sigmoid(np.log(scores / (1 - scores)) - 1))
    labels, run = scene(
        [(n, 0, 0) for n in range(4000)], [(n, 0, 300 * ~is_hit[n], scores[n]) for n in range(4000)], images=4000
    )
    matches = match(labels, run)
    assert "too high" in reliability(matches).verdict
    assert reliability(matches).error == pytest.approx((scores - truth).mean(), abs=0.02)
    np.testing.assert_allclose(sigmoid(hit_log_odds(matches)), truth, atol=0.03)
