"""Soft-NMS against OpenCV's, over one photo and over many."""

import cv2
import numpy as np
import pytest

from detviz.errors import InputError
from detviz.ops.nms import Decay
from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Outcome
from detviz.pipeline.postprocess import Postprocess
from detviz.pipeline.settings import Settings


def crowd(seed, count=120):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 80, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(15, 60, (count, 2))]).astype(np.float32)
    scores = -np.sort(-rng.random(count, np.float32))
    return Detections(boxes, scores, rng.integers(0, 3, count), np.arange(count))


@pytest.mark.parametrize(("seed", "sigma", "floor"), [(0, 0.5, 0.05), (1, 0.1, 0.3), (2, 2.0, 0.001)])
def test_scores_and_order_are_opencvs(seed, sigma, floor):
    found, expected = crowd(seed), []
    for label in range(3):
        own = found[found.labels == label]
        rectangles = np.hstack([own.boxes[:, :2], own.boxes[:, 2:] - own.boxes[:, :2]]).astype(int).tolist()
        scores, rows = cv2.dnn.softNMSBoxes(rectangles, own.scores.tolist(), floor, 0, sigma=sigma)
        expected += zip(np.ravel(scores), own.sources[np.ravel(rows)], strict=True)
    scores, sources = zip(*sorted(expected, reverse=True), strict=True)
    kept = Postprocess("soft", 0.5, 1000, floor, Decay(sigma)).apply(found).kept
    np.testing.assert_array_equal(kept.sources, sources)
    np.testing.assert_allclose(kept.scores, scores, atol=1e-5)


def test_the_record_gives_each_boxs_score_at_the_round_that_decided_it():
    found = crowd(3)
    nms = Postprocess("soft", 0.5, 1000, 0.1).apply(found)
    for row in np.flatnonzero(found.scores > 0.1):
        fate = nms.fate(row)
        earlier = nms.survivors[: nms.rounds[row] + (fate.outcome is Outcome.DECAYED)]
        assert nms.lowered(found.scores, np.array([row]), earlier)[row] == pytest.approx(nms.scores[row], abs=1e-5)
        assert (nms.scores[row] > 0.1) == (fate.outcome is Outcome.KEPT)


def test_many_photos_at_a_raised_floor_equal_each_alone():
    photos, postprocess = [crowd(seed) for seed in range(4)], Postprocess("soft", 0.5, 20, 0.25)
    pooled = postprocess.apply(Detections.joined(photos), np.repeat(np.arange(4), 120)).kept
    alone = Detections.joined([postprocess.apply(each[each.scores > 0.25]).kept for each in photos])
    np.testing.assert_array_equal([pooled.sources, pooled.scores], [alone.sources, alone.scores])


def test_a_negative_margin_sinks_too():
    twins = Detections(np.float32([[0, 0, 9, 9]] * 2), np.float32([1, -0.5]), np.zeros(2, int), np.arange(2))
    kept = Postprocess("soft", 0.5, 9, -1.9, Decay(0.5, -2)).apply(twins).kept
    np.testing.assert_allclose(kept.scores, [1, -2 + 1.5 * np.exp(-2)], rtol=1e-6)


def test_no_boxes_and_a_bad_sigma():
    assert not len(Postprocess("soft", 0.5, 9).apply(crowd(0, 0)).kept)
    with pytest.raises(InputError, match="soft_sigma"):
        Settings(soft_sigma=0)
