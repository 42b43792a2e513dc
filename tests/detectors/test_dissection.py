from functools import cache

import numpy as np
import pytest
import torch
from seeded_networks import calibrated, seeded
from torch import nn
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import box_iou
from torchvision.ops.poolers import LevelMapper

import detviz
from detviz.datasets.images import read_image
from detviz.detectors.faster_rcnn.network import build_faster_rcnn
from detviz.detectors.retinanet.network import build_retinanet
from detviz.detectors.torchvision import dissection
from detviz.detectors.torchvision.resnet import build_trunk
from detviz.errors import Cancelled, InputError
from detviz.paths import RESOURCES
from detviz.pipeline.pyramid import best_anchors, home_levels

PIXELS = read_image(RESOURCES / "samples" / "cat.jpg")
SIZES = {"min_size": 100, "max_size": 200}


@cache
def traced(name):
    network = {
        "retinanet": lambda: calibrated(build_retinanet(build_trunk(), 3, 64, **SIZES)),
        "faster-rcnn": lambda: calibrated(build_faster_rcnn(build_trunk(), 3, 32, 32, **SIZES)),
        "mobilenet": lambda: seeded("fasterrcnn_mobilenet_v3_large_fpn", num_classes=3, **SIZES),
    }[name]()
    detector = detviz.load_detector(network, "cpu")
    return network, detector, detector.trace(PIXELS, 120)


def random_boxes():
    corners = np.random.default_rng(0).uniform(0, 100, (300, 2))
    return np.hstack([corners, corners + np.random.default_rng(1).uniform(2, 24, (300, 2)) ** 2]).astype(np.float32)


@pytest.mark.parametrize("name", ["retinanet", "faster-rcnn", "mobilenet"])
@torch.no_grad()
def test_the_maps_add_up_to_the_traces_levels(name):
    network, detector, trace = traced(name)
    parts, blocks = dissection.dissect(detector, trace, PIXELS), network.backbone.fpn.layer_blocks
    for merge, block, level in zip(parts.merges, blocks, trace.levels[: len(blocks)], strict=True):
        upsampled = merge.upsample(merge.coarser.features) if merge.coarser else 0
        np.testing.assert_array_equal(merge.lateral.features + upsampled, merge.merged.features)
        output = block(torch.tensor(merge.merged.features)[None])[0]
        np.testing.assert_allclose(output, level.features, atol=1e-4 * np.abs(level.features).max())
    assert parts.backbone_seconds > 0 < parts.pyramid_seconds


@torch.no_grad()
def test_each_copy_of_the_image_pyramid_has_its_levels_cells(monkeypatch):
    _, detector, trace = traced("retinanet")
    copies, merges = (
        dissection.image_pyramid(detector, trace, PIXELS),
        dissection.dissect(detector, trace, PIXELS).merges,
    )
    assert [(copy.scale, copy.size) for copy in copies] == [(4, (720, 480)), (2, (360, 240)), (1, (180, 120))]
    assert [copy.extent[0] / copy.stage.strength.shape[1] for copy in copies] == [8, 16, 32]
    assert [(merge.stage.name, merge.stage.channels) for merge in merges] == [("C3", 128), ("C4", 256), ("C5", 512)]
    np.testing.assert_allclose(copies[-1].stage.strength, merges[-1].stage.strength, rtol=1e-5)
    monkeypatch.setattr(dissection, "MOST_COPY_PIXELS", 100_000)
    assert [copy.stage is None for copy in dissection.image_pyramid(detector, trace, PIXELS)] == [True, False, False]


def test_a_cancelled_run_leaves_no_hooks():
    _, detector, trace = traced("retinanet")

    def stop(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        dissection.image_pyramid(detector, trace, PIXELS, stop)
    assert not any(module._forward_pre_hooks for module in detector.network.modules())


def test_a_backbone_without_a_pyramid_says_so():
    backbone = nn.Sequential(nn.Conv2d(3, 8, 16, 16))
    backbone.out_channels = 8
    network = RetinaNet(backbone, 3, anchor_generator=AnchorGenerator(((32,),), ((1.0,),)), **SIZES)
    detector = detviz.load_detector(network, "cpu")
    with pytest.raises(InputError, match="without torchvision's feature pyramid"):
        dissection.dissect(detector, detector.trace(PIXELS), PIXELS)


def test_the_best_anchor_is_the_best_of_all():
    grid, boxes = traced("retinanet")[2].dense.grid, random_boxes()
    expected = box_iou(torch.tensor(boxes), torch.tensor(grid.input_boxes)).amax(dim=1)
    np.testing.assert_allclose(best_anchors(grid, boxes)[1], expected, atol=1e-6)


def test_a_regions_level_is_torchvisions():
    levels = home_levels(traced("faster-rcnn")[2], random_boxes())
    np.testing.assert_array_equal(levels, LevelMapper(3, 5)([torch.tensor(random_boxes())]))
    assert set(levels) == {0, 1, 2}
