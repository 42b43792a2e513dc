"""Files that version 0.1.0 wrote. Never write them again: every later release must open them as they are."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_fpn

from detviz import load_detector
from detviz.paths import RESOURCES

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"


def test_trained_weights_give_the_detections_that_they_gave(tmp_path, monkeypatch):
    """On the regions that the selective search of that release proposed, which was OpenCV's."""
    regions = np.array(json.loads((RELEASED / "trained.regions.json").read_text()), np.float32)
    monkeypatch.setattr("detviz.ops.selective_search.search", lambda _: SimpleNamespace(boxes=regions))
    shutil.copy(RESOURCES / "weights" / "resnet18.safetensors", tmp_path)
    detector = load_detector(shutil.copy(RELEASED / "trained.safetensors", tmp_path), "cpu")
    assert detector.info.class_names == ("background", "König", "pawn")
    found = detector.trace(RESOURCES / "samples" / "cat.jpg").replay(max_detections=3).detections
    for name, expected in json.loads((RELEASED / "trained.detections.json").read_text()).items():
        np.testing.assert_allclose(getattr(found, name), expected, atol=0.01 if name == "boxes" else 1e-4)


def test_assumptions_still_correct_their_checkpoint(tmp_path):
    network = fasterrcnn_mobilenet_v3_large_fpn(weights_backbone=None, num_classes=3)
    torch.save(network.state_dict(), tmp_path / "best.pth")
    shutil.copy(RELEASED / "best.pth.detviz.json", tmp_path)
    detector = load_detector(tmp_path / "best.pth", "cpu")
    assert (detector.info.class_names, detector.info.input_size) == (("background", "König", "pawn"), 96)
    assert detector.assumptions.builder == "fasterrcnn_mobilenet_v3_large_320_fpn"
