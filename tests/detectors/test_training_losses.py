"""Labels and losses against torchvision's own, computed by the same network in training mode."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
import torch
from seeded_networks import calibrated

import detviz
from detviz.datasets.images import read_image
from detviz.detectors.faster_rcnn.losses import training_regions
from detviz.detectors.faster_rcnn.network import build_faster_rcnn
from detviz.detectors.fcos.network import build_fcos
from detviz.detectors.retinanet.network import build_retinanet
from detviz.detectors.torchvision.devices import as_tensor
from detviz.detectors.torchvision.resnet import build_trunk
from detviz.errors import InputError
from detviz.paths import RESOURCES
from detviz.pipeline.focal import CROSS_ENTROPY, TORCHVISION, FocalParameters, Group
from detviz.pipeline.losses import LossMap
from detviz.pipeline.points import PointLabels
from detviz.pipeline.targets import Targets

PIXELS = read_image(RESOURCES / "samples" / "cat.jpg")
# Nested boxes, twins, two of nearly one area, a sliver, and one that fills the photo.
BOXES = np.array(
    [
        [30, 20, 400, 290],
        [100, 80, 260, 220],
        [100, 80, 260, 220],
        [300, 40, 360.02, 100],
        [310, 40, 370, 100],
        [5, 5, 9, 140],
        [0, 0, 451, 300],
    ]
)
LABELS = np.array([1, 2, 3, 1, 2, 3, 1])


@cache
def traced(family):
    trunk, sizes = build_trunk(), {"min_size": 200, "max_size": 320}
    network = {
        "retinanet": lambda: build_retinanet(trunk, 4, 64, fg_iou_thresh=0.55, **sizes),
        "fcos": lambda: build_fcos(trunk, 4, 64, center_sampling_radius=2.0, **sizes),
        "faster-rcnn": lambda: build_faster_rcnn(trunk, 3, 32, 32, box_batch_size_per_image=64, **sizes),
    }[family]()
    detector = detviz.load_detector(calibrated(network), "cpu")
    return network, detector, detector.trace(PIXELS)


def ours(family, count=None, seed=0):
    _, detector, trace = traced(family)
    targets = Targets.among(trace.transform, BOXES[:count], LABELS[:count], np.zeros(len(BOXES[:count]), bool))
    return detector.losses(trace, targets, seed)


@torch.no_grad()
def theirs(family, count=None):
    target = {"boxes": torch.tensor(BOXES[:count]).float(), "labels": torch.tensor(LABELS[:count])}
    terms = traced(family)[0].train()([as_tensor(PIXELS, "cpu")], [target])
    return pytest.approx({name: float(value) for name, value in terms.items()}, rel=2e-4)


def totals(losses):
    return {term.key: term.total for term in losses.terms}


def spy(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(deepcopy(arguments)) or method(*arguments))
    return calls


@pytest.mark.parametrize("count", [None, 1, 0])
@pytest.mark.parametrize("family", ["retinanet", "fcos"])
def test_one_stage_labels_and_losses_are_torchvisions(family, count, monkeypatch):
    losses = ours(family, count)
    calls = spy(monkeypatch, traced(family)[0].head, "compute_loss")
    assert totals(losses) == theirs(family, count)
    np.testing.assert_array_equal(losses.terms[0].examples.assignment, calls[0][3][0])
    assert bool(len(losses.terms[1].examples)) == (count != 0)


@pytest.mark.parametrize("kind", ["smooth_l1", "giou", "diou", "ciou"])
def test_retinanets_other_box_losses(kind, monkeypatch):
    network, detector, _ = traced("retinanet")
    for each in (network, detector.network):
        monkeypatch.setattr(each.head.regression_head, "_loss_type", kind)
    assert totals(ours("retinanet")) == theirs("retinanet")


@pytest.mark.parametrize("seed", range(5))
def test_fcos_assigns_crowded_photos_as_torchvision_does(seed, monkeypatch):
    network, _, trace = traced("fcos")
    random, grid = np.random.default_rng(seed), trace.dense.grid
    corners = random.integers(0, 40, (60, 2)) * 4  # on the points' own lattice, where strict tests matter
    boxes = np.hstack([corners, corners + random.integers(1, 70, (60, 2)) * 4]).astype(np.float32)
    monkeypatch.setattr(network.head, "compute_loss", lambda *arguments: arguments[3][0])
    anchors, counts = [torch.tensor(grid.input_boxes)], np.diff(grid.starts).tolist()
    expected = network.compute_loss([{"boxes": torch.tensor(boxes)}], {}, anchors, counts)
    labels = PointLabels.assign(grid, Targets(boxes, np.zeros(60, int), np.arange(60)), 2.0)
    np.testing.assert_array_equal(labels.assignment, expected)
    assert all(labels.tests(point).passed[labels.assignment[point]] for point in labels.positives[::10])


@pytest.mark.parametrize("count", [None, 0])
def test_faster_rcnns_losses_are_torchvisions_on_the_same_draw(count, monkeypatch):
    network, _, trace = traced("faster-rcnn")
    losses = ours("faster-rcnn", count)
    anchors, regions = losses.terms[0].examples, losses.terms[2].examples
    offered = spy(monkeypatch, network.roi_heads, "assign_targets_to_proposals")

    def drawing(rows):
        def sampler(labels):
            drawn = torch.zeros(len(labels[0]), dtype=torch.bool).index_fill_(0, rows(), True)
            return [drawn & (labels[0] >= 1)], [drawn & (labels[0] == 0)]

        return sampler

    def region_rows():
        gaps = torch.cdist(torch.tensor(regions.input_boxes), offered[0][0][0], p=1)
        for row in range(len(gaps)):  # twins must take a row each
            gaps[row + 1 :, gaps[row].argmin()] = torch.inf
        return gaps.argmin(dim=1)

    monkeypatch.setattr(network.rpn, "fg_bg_sampler", drawing(lambda: torch.tensor(anchors.sources)))
    monkeypatch.setattr(network.roi_heads, "fg_bg_sampler", drawing(region_rows))
    assert totals(losses) == theirs("faster-rcnn", count)
    assert (len(anchors), len(regions), len(regions.positives)) == (256, 64, 16 * (count is None))
    assert len(training_regions(network, trace, losses.targets)) == len(offered[0][0][0]) > 200


def test_a_seed_fixes_the_draw():
    first, again, other = (totals(ours("faster-rcnn", seed=seed)) for seed in (0, 0, 1))
    assert first == again
    assert all(first[key] != other[key] for key in ("loss_objectness", "loss_classifier"))


@pytest.mark.parametrize("focal_params", [TORCHVISION, CROSS_ENTROPY, FocalParameters(5, 0.6)])
def test_the_census_agrees_with_a_full_pass(focal_params):
    losses = ours("retinanet")
    term = losses.terms[0].with_focal(focal_params)
    assignment, easy = term.examples.assignment, torch.tensor(term.predicted).sigmoid().amax(1).numpy() < 0.1
    groups = [(assignment == -1) & easy, (assignment == -1) & ~easy, assignment >= 0, assignment == -2]
    assert losses.histogram.anchors.tolist() == [group.sum() for group in groups]
    assert losses.histogram.anchors[Group.EASY_BACKGROUND] > 1000
    expected = [term.values[group].sum(dtype=float) / term.divisor for group in groups]
    np.testing.assert_allclose(losses.histogram.losses(focal_params), expected, rtol=2e-4)


@pytest.mark.parametrize("family", ["retinanet", "fcos", "faster-rcnn"])
def test_the_map_and_the_objects_each_hold_the_whole_term(family):
    for term in ours(family).terms:
        laid = LossMap.of(term, traced(family)[2], len(BOXES))
        assert (laid.sums.sum(), laid.shares.sum()) == pytest.approx((term.total, 1))
        box = term.examples.input_boxes[term.values.argmax()]
        assert term.values[laid.worst_at((box[:2] + box[2:]) / 2)] == term.values.max()


def test_training_leaves_out_crowds_unknown_classes_and_empty_boxes():
    boxes = np.array([[0, 0, 9, 9], [0, 0, 9, 9], [5, 0, 5, 9], [1, 1, 9, 9]])
    targets = Targets.among(traced("fcos")[2].transform, boxes, np.array([0, -1, 0, 2]), np.array([1, 0, 0, 0], bool))
    assert (targets.rows.tolist(), targets.labels.tolist()) == ([3], [2])


def test_a_loss_of_the_users_own_is_not_passed_off_as_torchvisions(monkeypatch):
    detector = traced("fcos")[1]
    monkeypatch.setattr(detector.network.head, "compute_loss", lambda *_: {})
    with pytest.raises(InputError, match="FCOSHead has its own compute_loss"):
        ours("fcos")
