"""A backbone's recorded fields against where a poisoned column of the input really shows, and its stages' values."""

import numpy as np
import pytest
import torch
from torchvision import models

from detviz.datasets.images import read_image
from detviz.detectors.torchvision.devices import as_tensor
from detviz.detectors.torchvision.layers import record_backbone
from detviz.detectors.weights import load_network, weights_path
from detviz.paths import RESOURCES
from detviz.pipeline.targets import Targets
from detviz.training.objectives import region_terms
from detviz.training.targets import BatchTargets

PHOTO = RESOURCES / "samples" / "cat.jpg"


def resnet(block):
    return torch.nn.Sequential(*list(models.ResNet(block, [1, 2, 1, 1]).children())[:-2])


BODIES = {
    "basic": lambda: resnet(models.resnet.BasicBlock),
    "bottleneck": lambda: resnet(models.resnet.Bottleneck),
    "inverted": lambda: models.mobilenet_v2(width_mult=0.25).features,
    "dilated": lambda: torch.nn.Sequential(
        torch.nn.Conv2d(3, 2, 6, 2, 2), torch.nn.MaxPool2d(2), torch.nn.Conv2d(2, 2, 3, padding="same", dilation=3)
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_field_spans_just_the_pixels_that_reach_its_cell(name):
    body, image = BODIES[name]().eval(), torch.ones(1, 3, 32, 640)
    for column in (300, 301, 318):
        poisoned = image.clone()
        poisoned[..., column] = torch.nan
        backbone = record_backbone([body], lambda poisoned=poisoned: body(poisoned), None)
        assert backbone.layers[-1].gives == backbone.fields[-1]
        for stage, field in zip(backbone.stages, backbone.fields, strict=True):
            x1, _, x2, _ = field.box(np.arange(stage.shape[1])[:, None].repeat(2, 1)).T
            reached = np.isnan(stage.features).any(axis=(0, 1))
            holding = (x1 < column + 0.5) & (column + 0.5 < x2)
            assert np.flatnonzero(reached)[[0, -1]].tolist() == np.flatnonzero(holding)[[0, -1]].tolist()


@torch.no_grad()
def test_the_stages_of_a_fused_network_are_the_plain_ones(detector_named):
    detector, pixels, network = (
        detector_named("retinanet"),
        read_image(PHOTO),
        load_network(weights_path("retinanet"))[0],
    )
    backbone = detector.backbone(detector.trace(pixels), pixels)
    plain = network.eval().backbone.body(network.transform([as_tensor(pixels, "cpu")])[0].tensors)
    for stage, expected in zip(backbone.stages[2:], plain.values(), strict=True):
        np.testing.assert_allclose(stage.features, expected[0], atol=2e-3)


@torch.no_grad()
def test_fast_rcnns_losses_are_those_that_it_was_trained_with(detector_named):
    detector, pixels = detector_named("fast-rcnn"), read_image(PHOTO)
    trace, label = detector.trace(pixels), detector.info.class_names.index("cat")
    targets = Targets.among(trace.transform, np.array([[5.0, 5, 400, 290]]), np.array([label]), np.array([False]))
    classes, boxes = detector.losses(trace, targets).terms
    regions, positive = torch.tensor(classes.examples.input_boxes), torch.tensor(classes.examples.assignment >= 0)
    assert len(regions) == 128 and 0 < positive.sum() <= 32
    network = load_network(weights_path("fast-rcnn"))[0].eval()
    outputs = network(as_tensor(pixels, "cpu"), torch.tensor(trace.transform.to_photo(regions.numpy())))
    true = torch.tensor(targets.input_boxes).expand(1, 128, 4)
    wanted = BatchTargets(true, torch.full((1, 128), label - 1), positive[None], ~positive[None])
    expected = region_terms(*outputs, regions[None], wanted)
    assert {term.key: term.total for term in (classes, boxes)} == pytest.approx(
        {key: float(value) for key, value in expected.items()}, rel=2e-2
    )
