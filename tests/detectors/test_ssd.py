"""SSD and SSDlite against torchvision's own forward pass, with seeded weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from seeded_networks import seeded_ssd
from test_replay import assert_same_detections, configure
from torchvision.transforms.functional import to_tensor

from detviz import InputError, load_detector
from detviz.datasets.images import read_image
from detviz.detectors.assumptions import Contradiction
from detviz.detectors.catalogue import TORCHVISION
from detviz.ops.boxes import centres
from detviz.paths import RESOURCES
from detviz.pipeline.fate import Outcome
from detviz.pipeline.targets import Targets

PIXELS = read_image(RESOURCES / "samples" / "cat.jpg")
SSD, LITE = "ssd300_vgg16", "ssdlite320_mobilenet_v3_large"


@torch.inference_mode()
def theirs(network):
    return network([to_tensor(PIXELS.copy())])[0]


@pytest.mark.parametrize(("builder", "full_tail"), [(SSD, False), (LITE, False), (LITE, True)])
def test_a_checkpoint_replays_to_torchvisions_detections(builder, full_tail, tmp_path):
    network = seeded_ssd(builder, full_tail=full_tail)
    torch.save({"model": network.state_dict()}, tmp_path / "best.pth")
    detector = load_detector(tmp_path / "best.pth", "cpu", ["a", "b", "c"])
    (tmp_path / "best.pth").unlink()
    assert (detector.assumptions.builder, detector.info.class_names) == (builder, ("background", "a", "b", "c"))
    trace, expected = detector.trace(PIXELS), theirs(network)
    assert len(expected["scores"])
    assert_same_detections(trace.replay().detections, expected)
    for level in range(len(trace.levels)):  # each default box is where its level says that its cell is
        boxes = trace.grid.input_boxes[trace.grid.span(level)]
        assert (
            (trace.grid.nearest(level, centres(boxes)) == np.arange(len(trace.grid))[trace.grid.span(level), None])
            .any(axis=1)
            .all()
        )


def test_a_live_module_replays_at_any_thresholds():
    network = seeded_ssd(LITE)
    trace = load_detector(network, "cpu").trace(PIXELS)
    for top_k, floor, iou, limit in [(2, 0.01, 0.5, 300), (40, 0.3, 0.2, 10), (900, 0.05, 0.8, 500)]:
        replay = trace.replay(top_k=top_k, score_floor=floor, nms_iou=iou, max_detections=limit)
        configure(network, replay.settings)
        assert_same_detections(replay.detections, theirs(network))
    scores = trace.head.scores(np.arange(len(trace.priors)), replay.settings)[:, 2]
    fate = trace.replay(top_k=5).fate(int(np.argsort(-scores)[11]), 2)
    assert (fate.outcome, fate.value) == (Outcome.OUTSIDE_TOP_K, 12) and "in its class" in str(fate)


def test_cocos_weights_load_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    network, path = seeded_ssd(LITE, 91), TORCHVISION[LITE].path
    path.parent.mkdir(parents=True)
    torch.save(network.state_dict(), path)
    detector = load_detector(LITE, "cpu")
    assert detector.info.class_names[:2] == ("background", "person")
    assert_same_detections(detector.trace(PIXELS).replay().detections, theirs(network))


@pytest.mark.parametrize("count", [4, 0])
def test_the_losses_are_torchvisions(count):
    network = seeded_ssd(LITE)
    detector = load_detector(network, "cpu")
    boxes = np.float32([[30, 20, 400, 290], [100, 80, 260, 220], [100, 80, 260, 220], [300, 40, 310, 50]])[:count]
    labels, trace = np.array([1, 2, 3, 1])[:count], detector.trace(PIXELS)
    losses = detector.losses(trace, Targets.among(trace.transform, boxes, labels, np.zeros(count, bool)))
    network.training = True  # for its losses alone: its batch norms keep their statistics
    with torch.no_grad():
        expected = network([to_tensor(PIXELS.copy())], [{"boxes": torch.tensor(boxes), "labels": torch.tensor(labels)}])
    assert {term.key: term.total for term in losses.terms} == pytest.approx(
        {key: float(value) for key, value in expected.items()}, rel=2e-4
    )


def test_the_input_size_is_fixed(tmp_path):
    torch.save(seeded_ssd(LITE).state_dict(), tmp_path / "best.pth")
    detector = load_detector(tmp_path / "best.pth", "cpu")
    assert "min_size" not in detector.assumptions.values
    with pytest.raises(InputError, match="input size of 320 only"):
        detector.trace(PIXELS, 512)
    with pytest.raises(Contradiction, match="fixed input size") as caught:
        load_detector(tmp_path / "best.pth", "cpu", assumptions=replace(detector.assumptions, min_size=512))
    assert caught.value.assumptions == detector.assumptions
