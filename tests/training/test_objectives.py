import pytest
import torch
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.models.detection.roi_heads import fastrcnn_loss
from torchvision.ops import box_iou
from torchvision.transforms.functional import normalize

from detviz.detectors.torchvision.resnet import BOX_WEIGHTS, IMAGE_MEAN, IMAGE_STD
from detviz.detectors.weights import ModelSpec, build_network
from detviz.training import targets
from detviz.training.objectives import OBJECTIVES, Batch, region_terms


def random_boxes(*shape, extent=128):
    corners = torch.rand(*shape, 2, 2) * extent
    return torch.cat([corners.amin(-2), corners.amax(-2) + 1], dim=-1)


def padded(values, fill):
    return torch.cat([values, torch.full_like(values[:2], fill)])[None]


@pytest.mark.parametrize("family", ["retinanet", "fcos"])
@torch.no_grad()
def test_batched_losses_equal_torchvisions(family):
    torch.manual_seed(0)
    network = build_network(ModelSpec(family=family, class_names=("a", "b", "c"), min_size=256, channels=32)).train()
    image, boxes, classes = torch.rand(3, 256, 256), random_boxes(9, extent=255), torch.randint(3, (9,))
    expected = network([image], [{"boxes": boxes, "labels": classes}])
    stages = network.backbone.body(normalize(image[None], IMAGE_MEAN, IMAGE_STD))
    batch = Batch(image[None], stages, padded(boxes, 0), padded(classes, -1), torch.empty(0))
    torch.testing.assert_close(OBJECTIVES[family](network, batch), expected, rtol=1e-4, atol=1e-5)


def test_anchor_labels_equal_torchvisions_even_when_matched_in_parts(monkeypatch):
    monkeypatch.setattr(targets, "_MOST_PAIRS", 1)
    torch.manual_seed(1)
    boxes, anchors = random_boxes(3, 5), random_boxes(400)
    boxes[2] = 0
    found = targets.match_anchors(boxes, torch.zeros(3, 5), anchors, 0.7, 0.3)
    for canvas in range(2):
        expected = Matcher(0.7, 0.3, allow_low_quality_matches=True)(box_iou(boxes[canvas], anchors))
        assert torch.equal(found.positive[canvas], expected >= 0)
        assert torch.equal(found.negative[canvas], expected == Matcher.BELOW_LOW_THRESHOLD)
        assert torch.equal(found.boxes[canvas][expected >= 0], boxes[canvas][expected[expected >= 0]])
    assert found.negative[2].all()


def test_regions_are_drawn_one_to_three_and_scored_as_torchvision_would():
    torch.manual_seed(2)
    boxes, classes = random_boxes(1, 6), torch.randint(3, (1, 6))
    regions, drawn = targets.sample_regions(boxes, classes, padded(random_boxes(2000), 0), 32)
    assert (drawn.positive.sum(), drawn.negative.sum()) == (8, 24)
    assert torch.equal(box_iou(regions[0], boxes[0]).amax(1) >= 0.5, drawn.positive[0])

    logits, deltas = torch.randn(32, 4), torch.randn(32, 16)
    wanted = BoxCoder(BOX_WEIGHTS).encode_single(drawn.boxes[0], regions[0])
    expected = fastrcnn_loss(logits, deltas, [(drawn.classes[0] + 1) * drawn.positive[0]], [wanted])
    torch.testing.assert_close(tuple(region_terms(logits, deltas, regions, drawn).values()), expected)


def test_padding_is_never_drawn():
    boxes, regions = torch.zeros(1, 1, 4), padded(random_boxes(3), 0)
    _, drawn = targets.sample_regions(boxes, torch.tensor([[-1]]), regions, 32)
    assert (drawn.positive.sum(), drawn.negative.sum()) == (0, 3)
