import json

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import detviz
from detviz.datasets.tables import Results
from detviz.paths import RESOURCES

SAMPLES = RESOURCES / "samples"
LEFT, NO_BUTTON, NO_KEY = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


def mean_ap(detector, labels, **settings):
    """By the Python interface, which shares no state with the window."""
    parts = []
    for image, entry in enumerate(labels.images):
        found = detector.trace(entry.path).replay(**settings).detections
        classes = [labels.class_names.index(detector.info.class_names[label]) for label in found.labels]
        parts.append((image, found.boxes, found.scores, classes))
    return detviz.evaluate(labels, Results.stack(parts), protocol="coco").stats[1]


def test_both_detectors_are_shown_scored_and_timed(launch, detector_named, trace_of):
    user = launch(model="fcos")
    page = user.go("compare")
    workspace, labels = user.workspace, user.workspace.dataset.labels
    for canvas, side, name in zip(page.photo.canvases, page.second.sides, ("fcos", "retinanet"), strict=True):
        np.testing.assert_allclose(side.matched.found.boxes, trace_of(name).replay().detections.boxes, atol=0.01)
        assert {side.title, side.matched.name(0)} <= {text.split(" · ")[-1] for _, text in canvas.captions.placed}
    seconds = {run.name: run.seconds for run in page.photo.times.runs}
    assert 0 < seconds.pop("FCOS") <= sum(workspace.replay.trace.timings.values())
    assert 0 < seconds.pop("RetinaNet") <= sum(page.second.replay.trace.timings.values())
    assert not seconds

    user.enter("NMS IoU", 0.95)
    expected = [mean_ap(detector_named("fcos"), labels, nms_iou=0.95), mean_ap(detector_named("retinanet"), labels)]
    assert [metrics.curves.mean_ap for metrics in page.second.metrics] == pytest.approx(expected)
    assert page.photo.curves.title.text() == "COCO pooled AP at IoU 0.50 on the same 4 photos"
    assert f"RetinaNet {100 * page.second.metrics[1].curves.overall.ap:.1f}" in page.photo.curves.key.text()
    user.enter("Its confidence", 0.9)
    assert [side.confidence for side in page.second.sides] == [0.5, 0.9]

    left, right = page.photo.canvases
    spot, before = QPointF(100, 100), right.to_photo(QPointF(0, 0))
    wheel = QWheelEvent(spot, spot, QPoint(), QPoint(0, 480), NO_BUTTON, NO_KEY, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(left, wheel)
    assert (right.to_photo(QPointF(0, 0)) > before + 20).all()

    workspace.go_to(2)
    user.window.flush()
    assert [side.matched for side in page.second.sides] == [None, None]
    assert page.photo.times.runs == []
    user.settle()
    assert [side.matched.name(0).split()[0] for side in page.second.sides] == ["cat", "cat"]


def test_all_five_are_timed_step_by_step(launch, tmp_path):
    Image.open(SAMPLES / "cat.jpg").reduce(6).save(tmp_path / "cat.png")
    user = launch(tmp_path / "cat.png", model="fcos")
    page = user.go("compare")
    assert page.photo.curves.title.text() == "Curves need photos with labels"
    QTest.mouseClick(page.all_five, LEFT)
    user.settle()
    assert len(page.photo.times.runs) == 5
    assert {run.name: list(run.laps) for run in page.photo.times.runs} == {
        "R-CNN": ["resize", "proposals", "head"],
        "Fast R-CNN": ["resize", "backbone", "proposals", "head"],
        "Faster R-CNN": ["resize", "backbone", "proposals", "head"],
        "RetinaNet": ["resize", "backbone", "head"],
        "FCOS": ["resize", "backbone", "head"],
    }


def test_a_file_of_detections_is_compared_and_stopping_can_be_undone(launch, tmp_path):
    truth = json.loads((SAMPLES / "labels.json").read_text())["annotations"]
    perfect = [{name: each[name] for name in ("image_id", "category_id", "bbox")} | {"score": 1} for each in truth]
    (file := tmp_path / "perfect.json").write_text(json.dumps(perfect))
    user = launch(SAMPLES, model=None, detections=file)
    QTest.mouseClick(user.window.places["compare"], LEFT)
    user.window.flush()
    page = user.window.page
    user.command("Stop")
    assert page.photo.canvases[1].message.startswith("Stopped")
    user.command("Run again")
    assert [side.title for side in page.second.sides] == ["perfect.json", "Faster R-CNN"]
    assert page.second.metrics[0].curves.mean_ap == pytest.approx(1)
    assert page.photo.curves.title.text() == "COCO pooled AP at IoU 0.50 on the same 4 photos"


def test_stopping_and_running_again_from_another_page_brings_the_second_detector_back(launch):
    user = launch(SAMPLES / "cat.jpg", model="fcos")
    user.window.toggle_place("compare")
    user.window.flush()
    user.window.toggle_place("compare")
    user.workspace.cancel()
    user.command("Run again")
    assert user.go("compare").second.sides[1].matched.name(0).startswith("cat")


def test_nothing_is_said_to_be_on_its_way_that_cannot_come(launch, detector_named, tmp_path):
    labels = {
        "images": [{"id": 1, "file_name": "absent.jpg", "width": 50, "height": 50}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "found.json").write_text(json.dumps([labels["annotations"][0] | {"score": 1}]))
    user = launch(tmp_path / "labels.json", model=None, detections=tmp_path / "found.json")
    Image.new("RGB", (64, 64)).save(tmp_path / "other.png")
    user.drop(tmp_path / "other.png")
    assert user.inspector.startswith("The file has no detections for this photo")
    page = user.go("compare")
    assert page.photo.canvases[0].message.startswith("The file has no detections for this photo")
    assert "Running" not in page.inspector.toPlainText()
    assert page.photo.curves.title.text() == "Curves need photos with labels"
    user.go("detections")
    user.window.model_button.choose(detector_named("fcos"))
    user.settle()
    assert user.window.explorer.curve.reading.text() == "Needs photos with labels"
