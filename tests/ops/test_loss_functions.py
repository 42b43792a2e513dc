import numpy as np
import pytest
import torch
from torch.nn import functional
from torchvision import ops

from detviz.ops import losses
from detviz.ops.assignment import IGNORED, NEGATIVE, assign_points, centerness, draw_batch, level_ranges, side_distances
from detviz.ops.roi import pyramid_level
from detviz.pipeline.focal import FocalParameters

RANDOM = np.random.default_rng(0)
LOGITS = np.concatenate([RANDOM.normal(0, 6, (50, 7)), [[-200, 200, 0, -30, 30, 1, -1]]]).astype(np.float32)
LABELS = RANDOM.integers(-1, 7, len(LOGITS))


def random_boxes(seed):
    corners = np.random.default_rng(seed).uniform(1, 100, (200, 4)).astype(np.float32)
    corners[:, 2:] += corners[:, :2]
    return corners


@pytest.mark.parametrize(
    "focal_params", [FocalParameters(), FocalParameters(0, None), FocalParameters(0.5, 0.9), FocalParameters(5, None)]
)
def test_focal_loss_is_torchvisions(focal_params):
    wanted = torch.tensor(LABELS[:, None] == np.arange(7)).double()
    expected = ops.sigmoid_focal_loss(
        torch.tensor(LOGITS).double(), wanted, focal_params.alpha or -1, focal_params.gamma
    )
    np.testing.assert_allclose(focal_params.by_class(LOGITS, LABELS), expected, rtol=1e-4, atol=1e-9)


def test_focal_loss_at_0_9_is_a_hundredth_of_cross_entropy():
    assert losses.focal(np.log(np.array(9.0)), 2) == pytest.approx(-np.log(0.9) / 100)


def test_cross_entropies_and_smooth_l1_are_torchs():
    logits, labels, shares = torch.tensor(LOGITS), LABELS.clip(0), RANDOM.random(LOGITS.shape, np.float32)
    pairs = [
        (
            losses.cross_entropy(LOGITS, labels),
            functional.cross_entropy(logits, torch.tensor(labels), reduction="none"),
        ),
        (
            losses.logistic(LOGITS, shares),
            functional.binary_cross_entropy_with_logits(logits, torch.tensor(shares), reduction="none"),
        ),
        *(
            (losses.smooth_l1(LOGITS, beta), functional.smooth_l1_loss(logits, 0 * logits, reduction="none", beta=beta))
            for beta in (0, 1 / 9, 1)
        ),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "oracle"),
    [("giou", ops.generalized_box_iou_loss), ("diou", ops.distance_box_iou_loss), ("ciou", ops.complete_box_iou_loss)],
)
def test_overlap_losses_are_torchvisions(kind, oracle):
    a, b = random_boxes(1), random_boxes(2)
    np.testing.assert_allclose(losses.overlap_loss(kind, a, b), oracle(torch.tensor(a), torch.tensor(b)), atol=1e-5)


def test_centerness_falls_from_the_centre_to_the_sides():
    distances = side_distances(np.array([[50, 20], [20, 10], [0, 20]]), np.array([0, 0, 100, 40]))
    assert distances[1].tolist() == [20, 10, 80, 30]
    np.testing.assert_allclose(centerness(distances), [1, np.sqrt(20 / 80 * 10 / 30), 0])


def test_the_levels_ranges_are_the_papers():
    assert level_ranges(np.array([8, 16, 32, 64, 128])).tolist() == [
        [0, 64],
        [64, 128],
        [128, 256],
        [256, 512],
        [512, np.inf],
    ]


def test_a_point_in_several_boxes_takes_the_smallest_that_it_may():
    cell, any_range = np.array([[46, 46, 54, 54]], np.float32), np.array([[0, np.inf]])
    boxes = np.array([[0, 0, 100, 100], [45, 45, 95, 95], [60, 60, 70, 70]], np.float32)
    assert assign_points(cell, any_range, boxes, np.inf).tolist() == [1]
    assert assign_points(cell, any_range, boxes, 1.5).tolist() == [0]  # too far from the smaller one's centre
    assert assign_points(cell, np.array([[46, 128]]), boxes, np.inf).tolist() == [0]
    assert assign_points(cell, np.array([[64, 128]]), boxes, np.inf).tolist() == [NEGATIVE]


@pytest.mark.parametrize(("side", "level"), [(224, 4), (223, 3), (112, 3), (448, 5), (56, 2)])
def test_the_fpn_formula(side, level):
    assert np.floor(pyramid_level(np.array([0, 0, 2 * side, side / 2]))) == level


@pytest.mark.parametrize(
    ("positives", "negatives", "drawn"), [(90, 500, (32, 96)), (5, 500, (5, 123)), (90, 7, (32, 7))]
)
def test_a_batch_fills_up_with_negatives(positives, negatives, drawn):
    assignment = np.repeat([3, NEGATIVE, IGNORED], [positives, negatives, 50])
    batch = assignment[np.unique(draw_batch(assignment, 128, 0.25, np.random.default_rng(0)))]
    assert ((batch == 3).sum(), (batch == NEGATIVE).sum(), len(batch)) == (*drawn, sum(drawn))
