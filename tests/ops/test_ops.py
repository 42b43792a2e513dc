import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder, BoxLinearCoder, Matcher

from detviz.ops.assignment import Overlaps
from detviz.ops.boxes import iou_matrix
from detviz.ops.coding import DeltaCoder, DistanceCoder
from detviz.ops.nms import SURVIVED, first_covering, suppress
from detviz.ops.ordering import best_first
from detviz.ops.roi import align_axis, roi_align, roi_pool

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_boxes(rng, count, whole=False, low=-8, high=24, least=0):
    """Whole-numbered boxes on a small grid tie often; some lie over the edge or have no area."""
    corners = rng.uniform(low, high, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(least, 16, (count, 2))])
    return (boxes.round() if whole else boxes).astype(np.float32)


@given(seeds, st.integers(0, 400), st.booleans(), st.sampled_from([0, 0.1, 1 / 3, 0.5, 0.7, 1]))
def test_nms_equals_torchvision_and_names_the_first_suppressor(rng, count, whole, limit):
    boxes, groups = random_boxes(rng, count, whole), rng.integers(0, 3, count)
    suppressor, overlap = suppress(boxes, groups, limit)
    for group in range(3):
        rows = np.flatnonzero(groups == group)
        kept = rows[ops.nms(torch.tensor(boxes[rows]), torch.zeros(len(rows)), limit).numpy()]
        assert kept.tolist() == rows[suppressor[rows] == SURVIVED].tolist()
        overlaps = ops.box_iou(torch.tensor(boxes), torch.tensor(boxes[kept])).numpy()
        for row in np.setdiff1d(rows, kept):
            first = np.argmax(overlaps[row].astype(float) > limit)
            assert (suppressor[row], overlap[row]) == (kept[first], overlaps[row, first])


@given(seeds, st.sampled_from([2, 7, 14]), st.sampled_from([0, 1, 2, 3]), st.booleans(), st.booleans())
def test_roi_outputs_equal_torchvision(rng, bins, samples, aligned, halves):
    features = rng.normal(size=(3, 13, 17)).astype(np.float32)
    box = random_boxes(rng, 1, whole=halves, least=1.5) / 2
    batch, rois = torch.tensor(features)[None], [torch.tensor(box)]
    np.testing.assert_array_equal(roi_pool(features, box[0], bins).output, ops.roi_pool(batch, rois, bins)[0])
    box = random_boxes(rng, 1, least=0.1)
    expected = ops.roi_align(batch, [torch.tensor(box)], bins, 1.0, samples, aligned)[0]
    np.testing.assert_allclose(roi_align(features, box[0], bins, samples, aligned).output, expected, atol=1e-4)


def test_the_textbook_sample_point_weighs_its_neighbours():
    x, y = align_axis(6, 7, 20, 1, 1, False), align_axis(5.3, 6.3, 20, 1, 1, False)
    assert (x.cells.tolist(), y.cells.tolist()) == ([[6, 7]], [[5, 6]])
    assert np.outer(y.weights, x.weights).ravel() == pytest.approx([0.1, 0.1, 0.4, 0.4])


@given(seeds)
def test_the_best_come_first_and_ties_stay_in_order(rng):
    scores = rng.choice([0.0, -0.0, np.inf, 1e-40, *rng.normal(size=9)], rng.integers(60)).astype(np.float32)
    np.testing.assert_array_equal(best_first(scores), np.argsort(-scores, kind="stable"))


def test_textbook_pooling_has_unequal_bins_that_do_not_overlap():
    pooled = roi_pool(np.arange(64.0).reshape(8, 8), np.array([0.2, 2.6, 6.1, 7.4]), 2, textbook=True)
    assert (pooled.x.tolist(), pooled.y.tolist()) == ([[0, 3], [3, 7]], [[3, 5], [5, 8]])
    assert pooled.output.tolist() == [[34, 38], [58, 62]]
    assert pooled.winners.tolist() == [[[2, 4], [6, 4]], [[2, 7], [6, 7]]]


@given(seeds, st.integers(1, 5), st.booleans())
def test_assignment_equals_torchvision(rng, objects, keep_best):
    anchors, truth = random_boxes(rng, 300, True, least=2), random_boxes(rng, objects, True, least=2)
    quality = ops.box_iou(torch.tensor(truth), torch.tensor(anchors))
    np.testing.assert_array_equal(iou_matrix(truth, anchors), quality)
    assigned = Overlaps.between(anchors, truth).assign(0.3, 0.7, "ties" if keep_best else None)
    np.testing.assert_array_equal(assigned, Matcher(0.7, 0.3, keep_best)(quality))


@given(seeds)
def test_coders_equal_torchvision(rng):
    references, targets = random_boxes(rng, 20, least=1), random_boxes(rng, 20, least=1)
    ours, theirs = DeltaCoder((10, 10, 5, 5)), BoxCoder((10, 10, 5, 5))
    offsets = ours.encode(targets, references)
    np.testing.assert_allclose(
        offsets, theirs.encode_single(torch.tensor(targets), torch.tensor(references)), atol=1e-4
    )
    expected = theirs.decode_single(torch.tensor(offsets * 9), torch.tensor(references))
    np.testing.assert_allclose(ours.decode(offsets * 9, references), expected, atol=1e-3)
    distances = BoxLinearCoder().encode(torch.tensor(references), torch.tensor(targets)).numpy()
    np.testing.assert_allclose(DistanceCoder().encode(targets, references), distances, atol=1e-4)
    np.testing.assert_allclose(DistanceCoder().decode(distances, references), targets, atol=1e-4)


@given(seeds, st.sampled_from([0.05, 0.25, 1 / 3, 0.5, 0.7, 1]))
def test_the_first_covering_box_is_the_first_that_torchvision_finds_at_that_iou(rng, iou):
    corners = rng.integers(0, 8, (160, 2))  # whole pixels, so that overlaps fall on the limit
    objects, boxes = np.split(np.hstack([corners, corners + rng.integers(1, 5, (160, 2))]).astype(np.float32), [20])
    boxes = boxes[: rng.integers(141)]
    covers = ops.box_iou(torch.from_numpy(objects), torch.from_numpy(boxes)).double().numpy() >= iou
    assert first_covering(objects, boxes, iou).tolist() == [next(iter(np.flatnonzero(row)), -1) for row in covers]
