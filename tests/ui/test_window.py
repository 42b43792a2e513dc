"""The window as a whole: robustness, exports and what it remembers."""

import json
import random
import shutil
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import platformdirs
import pytest
import torch
from PIL import Image
from PySide6.QtCore import QEvent
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QTextBrowser
from torchvision.models.detection import FasterRCNN, fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.transforms.functional import to_tensor

from detviz.detectors.weights import load_network, weights_path
from detviz.paths import DOCS
from detviz.pipeline.architecture import STAGES
from detviz.ui import theme
from detviz.ui.preflight import explain_load_error
from detviz.ui.shell.intake import SAMPLES
from detviz.ui.widgets.controls import Slider
from detviz.workspace.jobs import Priority
from detviz.workspace.runner import Runner


def finish_jobs(workspace):
    """Lets every worker run out of work, and delivers none of the results."""
    for worker in (workspace.files, workspace.network, workspace.compute, workspace.clock):
        reached = threading.Event()
        worker.submit("last", lambda _, reached=reached: reached.set(), lambda _: None, priority=Priority.LATER)
        assert reached.wait(120)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_random_walk_raises_nothing_and_never_mixes_photos_up(launch, detector_named, monkeypatch, tmp_path, seed):
    """The seed, and not the clock, decides which results have arrived by each move."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_: tmp_path)  # other tests' summaries would save runs
    user, rng = launch(), random.Random(seed)
    window, workspace = user.window, user.workspace
    user.settle = lambda: None
    photos = sorted(SAMPLES.glob("*.jpg"))
    commands = ["Next photo", "Previous photo", "Close photo", "Stop", "Run again", "Reset all thresholds", "Zoom in"]

    def slide():
        slider = rng.choice([each for each in window.findChildren(Slider) if each.isVisible() and each.isEnabled()])
        slider.slider.setValue(rng.randrange(300 if slider.name == "Input size" else 1001))

    def mouse():
        points = [(rng.uniform(-50, 600), rng.uniform(-50, 600)) for _ in range(2)]
        user.hover(points[0])
        user.drag(points[0], rng.choice(points), shift=rng.random() < 0.5)

    moves = [
        lambda: window.commands[rng.choice(commands)].trigger(),
        lambda: window.model_button.choose(detector_named(rng.choice(["faster-rcnn", "retinanet", "fcos"]))),
        lambda: user.drop(rng.choice(photos), settle=False),
        lambda: window.toggle_place(rng.choice(["label", "dataset", "causes", "compare"])),
        *[lambda: window.show_stage(rng.choice(window.stages)), slide, mouse] * 3,
    ]
    for step in range(80):
        rng.choice(moves)()
        window.flush()
        for _ in range(rng.choice([0, 1, 2])):
            finish_jobs(workspace)
            QApplication.sendPostedEvents(window, QEvent.Type.MetaCall)
            window.flush()
        window.repaint()
        finish_jobs(workspace)  # so the next move finds results that are on their way, and may outdate them
        print(step, window.place or window.wanted_stage, workspace.index, bool(workspace.replay), workspace.tuning)
        if workspace.replay:
            assert workspace.photo.entry.path == workspace.current.path
            assert workspace.replay.trace.model is workspace.model
            seen = workspace.replay.trace.input_pixels[
                : workspace.replay.trace.transform.resized[1], : workspace.replay.trace.transform.resized[0]
            ]
            np.testing.assert_allclose(seen.mean(axis=(0, 1)), workspace.photo.pixels.mean(axis=(0, 1)), atol=3)
    window.close()


@pytest.mark.parametrize("size", [(1, 1), (900, 3), (2, 4000)])
def test_tiny_and_thin_photos_give_a_result_or_a_message(launch, tmp_path, size):
    Image.new("RGB", size, "red").save(tmp_path / "odd.png")
    user = launch(tmp_path / "odd.png")
    for stage in user.window.stages:
        user.go(stage)
        assert user.inspector or "odd.png: at 2×4000 it is too thin" in user.canvas.message, stage


def test_a_photo_that_vanishes_is_named_and_the_others_still_show(launch, tmp_path):
    for number in range(4):
        shutil.copy(SAMPLES / "cat.jpg", tmp_path / f"{number}.jpg")
    user = launch(tmp_path)
    (tmp_path / "3.jpg").unlink()
    user.workspace.go_to(3)
    user.settle()
    assert "3.jpg: No such file" in user.canvas.message
    user.command("Previous photo")
    assert any(tag.startswith("cat") for tag in user.tags())
    user.command("Close all photos")
    assert "Drop photos" in user.canvas.message


def test_stopping_and_running_again(launch, detector_named, qtbot):
    user = launch(SAMPLES / "cat.jpg")
    user.window.model_button.choose(detector_named("rcnn"))
    qtbot.waitUntil(lambda: bool(user.workspace.activity and user.workspace.activity.share), timeout=60_000)
    user.command("Stop")
    assert user.workspace.replay is None
    assert "Stopped" in user.canvas.message
    user.window.model_button.choose(detector_named("fcos"))
    user.settle()
    assert not user.canvas.message


def test_stopping_leaves_no_results_of_the_old_input_size_and_says_so_beside_a_file(launch, detector_named, tmp_path):
    (file := tmp_path / "found.json").write_text(
        '[{"image_id": 2, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}]'
    )
    user = launch(SAMPLES, model=None, detections=file)
    workspace = user.workspace
    assert not len(workspace.matched.found)
    workspace.go_to(workspace.index, truth=0)
    user.settle()
    assert "No box in the file" in user.inspector

    workspace.use_runner(Runner(detector_named("fcos")))
    user.command("Stop")
    assert "Stopped" in user.canvas.message
    user.command("Run again")
    workspace.set_input_size(160)
    user.command("Stop")
    assert (workspace.replay, user.canvas.message[:7]) == (None, "Stopped")
    user.command("Run again")
    assert workspace.replay.trace.transform == detector_named("fcos").trace(workspace.current.path, 160).transform


def test_views_export_as_png_svg_and_animation_with_names_as_text(launch, tmp_path):
    name = "<b>cat & co</b>"
    shutil.copy(SAMPLES / "cat.jpg", tmp_path)
    labels = {
        "images": [{"id": 1, "file_name": "cat.jpg"}],
        "categories": [{"id": 1, "name": name}, {"id": 2, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [10, 30, 50, 50]}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    user = launch(tmp_path)
    user.click((10, 55))
    assert name in user.inspector
    for suffix in ("png", "svg"):
        user.window.exporter.save_picture(tmp_path / f"view.{suffix}")
    user.command("Copy the view")
    assert (
        Image.open(tmp_path / "view.png").size == QGuiApplication.clipboard().image().size().toTuple() == (2560, 1440)
    )
    assert any(name in (text or "") for text in ElementTree.parse(tmp_path / "view.svg").getroot().itertext())

    player = user.go("nms").player
    user.window.exporter.save_animation(tmp_path / "nms.gif")
    user.settle()
    assert Image.open(tmp_path / "nms.gif").n_frames == player.last + 1


def test_exported_detections_and_keywords_give_what_the_window_shows(launch, tmp_path):
    user = launch(SAMPLES / "all-together.jpg")
    user.enter("NMS IoU", 0.7)
    user.enter("Confidence", 0.3)
    found = user.workspace.replay.detections
    user.window.exporter.save_detections(tmp_path / "out.json")
    user.command("Copy the thresholds as code")
    written = json.loads((tmp_path / "out.json").read_text())["annotations"]
    np.testing.assert_allclose([each["score"] for each in written], found.scores, atol=1e-5)

    keywords = {
        k: json.loads(v) for k, v in (pair.split("=") for pair in QGuiApplication.clipboard().text().split(", "))
    }
    ours = load_network(weights_path("faster-rcnn"))[0]
    parts = {f"box_{name}": getattr(ours.roi_heads, f"box_{name}") for name in ("roi_pool", "head", "predictor")}
    rebuilt = FasterRCNN(
        ours.backbone, rpn_anchor_generator=ours.rpn.anchor_generator, rpn_head=ours.rpn.head, **parts, **keywords
    )
    with torch.inference_mode():
        theirs = rebuilt.eval()([to_tensor(user.workspace.photo.pixels)])[0]
    np.testing.assert_allclose(theirs["boxes"], found.boxes[: user.workspace.matched.shown(0.3)], atol=0.01)


def test_the_next_launch_brings_back_layout_recent_files_and_settings(launch):
    user = launch(SAMPLES / "cat.jpg", model=None, remember=True)
    user.window.model_button.choose("fcos")
    user.go("nms")
    user.enter("NMS IoU", 0.25)
    user.window.explorer.splitter.setSizes([300, 300])
    user.window.set_theme("dark")
    user.window.close()

    again = launch(SAMPLES / "astronaut.jpg", model=None, remember=True)
    assert (again.workspace.model.title, again.window.explorer.stage) == ("FCOS", "nms")
    assert again.workspace.settings.nms_iou == 0.25
    assert again.window.preferences.recent == [str(SAMPLES / "astronaut.jpg"), str(SAMPLES / "cat.jpg")]
    assert np.ptp(again.window.explorer.splitter.sizes()) < 30
    assert theme.colours() is theme.DARK


@pytest.mark.parametrize(("is_fast", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_bfloat16_is_used_only_where_the_hardware_has_it(launch, monkeypatch, is_fast, precision):
    monkeypatch.setattr("detviz.detectors.torchvision.base.has_fast_bfloat16", lambda _: is_fast)
    user = launch(SAMPLES / "cat.jpg", model=None)
    user.command("Compute in bfloat16")
    assert user.workspace.runner.detector.precision == user.workspace.precision == precision
    assert any("stays in float32" in notice for notice in user.workspace.notices) != is_fast


def test_every_stage_has_its_page_every_control_a_tooltip_and_no_key_two_meanings(launch):
    assert all((DOCS / "stages" / f"{stage}.md").is_file() for stage in STAGES)
    user = launch(SAMPLES / "cat.jpg")
    for stage in user.window.stages:
        user.go(stage)
    for button in user.window.centralWidget().findChildren(QAbstractButton):
        assert not button.isVisible() or button.toolTip() or button.parent().toolTip(), button.text()
    keys = [key for action in user.window.commands.values() if (key := action.shortcut().toString())]
    assert len(keys) == len(set(keys))
    user.go("roi")
    user.command("About this view")
    (dialog,) = [widget for widget in QApplication.topLevelWidgets() if widget.windowTitle() == "detviz manual"]
    assert "RoIAlign" in dialog.findChild(QTextBrowser).toPlainText()
    dialog.close()


def test_a_missing_system_library_is_told_as_its_package():
    for library, package in (
        ("libxcb-cursor.so.0", "libxcb-cursor0"),
        ("libEGL.so.1", "libegl1"),
        ("libdbus-1.so.3", "libdbus-1-3"),
    ):
        error = OSError(f"{library}: cannot open shared object file: No such file or directory")
        assert f"sudo apt install {package}\n" in str(explain_load_error(error))


def test_a_download_leaves_the_detector_in_use_working_and_can_be_stopped(launch, monkeypatch, tmp_path, qtbot):
    def endless(entry, progress):
        while True:
            progress(0.25)
            time.sleep(0.005)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("detviz.detectors.download.fetch", endless)
    user = launch()
    user.window.model_button.choose("fcos_resnet50_fpn")
    user.workspace.set_input_size(176)
    qtbot.waitUntil(lambda: user.workspace.replay.trace.transform.resized[0] == 256)
    assert user.workspace.downloads.running.share == 0.25
    user.command("Stop")
    assert user.workspace.model.title == "Faster R-CNN"


def test_a_contradicted_checkpoint_asks_and_the_answer_is_kept(launch, tmp_path):
    network = fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=3)
    torch.save(network.state_dict(), tmp_path / "mine.pth")
    (tmp_path / "mine.pth.detviz.json").write_text('{"class_names": ["a", "b", "c", "d"], "min_size": 64}')
    user = launch(SAMPLES / "cat.jpg")
    user.drop(tmp_path / "mine.pth")
    dialog = user.window.model_button.dialog
    assert "shapes say otherwise" in dialog.problem.text()
    dialog.names.setPlainText("cat\ndog")
    dialog.accept()
    user.settle()
    assert user.workspace.model.class_names == ("background", "cat", "dog")
    assert json.loads((tmp_path / "mine.pth.detviz.json").read_text())["class_names"] == ["cat", "dog"]


def test_the_export_dialog_adds_the_chosen_suffix(launch, tmp_path):
    user = launch(Path(shutil.copy(SAMPLES / "cat.jpg", tmp_path / "cat.rf.jpg")))
    user.command("Export the view…")
    dialog = user.window.findChild(QFileDialog)
    suggested = Path(dialog.selectedFiles()[0]).name
    assert suggested == "cat-rf-detviz.png"
    dialog.setDirectory(str(tmp_path))
    dialog.selectFile("cat-rf-detviz")
    dialog.filterSelected.emit("SVG drawing (*.svg)")
    dialog.accept()
    user.settle()
    assert ElementTree.parse(tmp_path / "cat-rf-detviz.svg").getroot().tag.endswith("svg")
