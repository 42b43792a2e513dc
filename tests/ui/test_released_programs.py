"""The Python programs of the released manual, run as they were printed."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from seeded_networks import calibrated
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import detviz
from detviz.detectors.weights import weights_path
from detviz.paths import RESOURCES
from detviz.ui.shell.window import Window

TEXT = (Path(__file__).parents[1] / "fixtures" / "released" / "programs.txt").read_text()
PROGRAMS = dict(re.findall(r"^## (\S+)\n\n```python\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE))
BOX = [0, 0, 402, 300]


def run(name, **names):
    exec(PROGRAMS[name], names := {"detviz": detviz, **names})
    return names


def network(**options):
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    return FasterRCNN(backbone, 3, min_size=96, max_size=160, box_detections_per_img=5, **options).eval()


def write_labels(file, *names):
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    images = [{"id": 1, "file_name": "cat.jpg", "width": 451, "height": 300}]
    annotations = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": BOX}]
    Path(file).write_text(json.dumps({"images": images, "categories": categories, "annotations": annotations}))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for copy in ("street.jpg", "photos/cat.jpg", "held-out/cat.jpg"):
        Path(copy).parent.mkdir(exist_ok=True)
        shutil.copy(RESOURCES / "samples" / "cat.jpg", copy)
    write_labels("instances.json", "car", "dog")
    write_labels("held-out/labels.json", "cat", "dog")
    Path("results.json").write_text(json.dumps([{"image_id": 1, "category_id": 1, "bbox": BOX, "score": 0.9}]))


@pytest.fixture
def run_with_window(qtbot):
    """Inside an event loop, where `show` returns at once. Gives the program's names and its window's workspace."""

    def run_with_window(name, **names):
        ran = []
        QTimer.singleShot(0, lambda: ran.append(run(name, **names)))
        qtbot.waitUntil(lambda: bool(ran), timeout=120_000)
        (window,) = [each for each in QApplication.topLevelWidgets() if isinstance(each, Window) and each.isVisible()]
        qtbot.addWidget(window)
        qtbot.waitUntil(window.settled, timeout=120_000)
        assert not window.failures
        return ran[0], window.workspace

    return run_with_window


def test_detecting_evaluating_and_showing(run_with_window):
    names, workspace = run_with_window("python")
    assert (names["names"][0], names["report"].mean_ap) == ("cat", pytest.approx(1))
    assert workspace.matched.name(0).startswith("cat")


def test_evaluating_and_mapping_classes():
    names = run("evaluation")
    assert names["report"].per_class == {"car": pytest.approx(1)}
    write_labels("found.json", "truck", "kite")
    found = json.loads(Path("found.json").read_text())
    found["annotations"] = [found["annotations"][0] | {"id": n, "category_id": n, "score": 0.5} for n in (1, 2)]
    Path("found.json").write_text(json.dumps(found))
    assert run("formats", labels=names["labels"])["results"].classes.tolist() == [0]


def test_the_ways_to_load_a_detector(monkeypatch):
    Path("runs").mkdir()
    torch.save((model := network()).state_dict(), "runs/best.pth")
    load, loaded = detviz.load_detector, []

    def without_downloads(model, **options):  # which test_catalogue.py tries against a server of its own
        if model != "fasterrcnn_resnet50_fpn_v2":
            loaded.append(load(model, **options).info)

    monkeypatch.setattr(detviz, "load_detector", without_downloads)
    run("models", model=model)
    assert (loaded[0].title, len(loaded[1].class_names), loaded[2].class_names[1:]) == ("RetinaNet", 3, ("cat", "dog"))


def test_answering_a_question_about_a_checkpoint():
    anchors = AnchorGenerator(((32,), (64,), (128,), (256,), (512,)), ((1.0, 2.0),) * 5)
    torch.save(network(rpn_anchor_generator=anchors).state_dict(), "best.pth")
    assert run("models-question")["answer"].aspect_ratios == (1, 2)
    assert detviz.load_detector("best.pth").anchor_sizes().ratios == (1, 2)


def test_taking_trained_weights_back_to_torchvision():
    shutil.copy(weights_path("faster-rcnn"), "chess.safetensors")
    shutil.copy(RESOURCES / "weights" / "resnet18.safetensors", ".")  # which the bundled detectors share
    trained = run("training")["network"]
    assert isinstance(trained, FasterRCNN) and not trained.training


def test_showing_a_live_model_on_its_labels(run_with_window):
    _, workspace = run_with_window("guide-own-detector", model=calibrated(network()))
    assert workspace.model.class_names[1:] == ("cat", "dog")
    assert workspace.metrics.matches.objects_per_class.tolist() == [1, 0]
