import json

import numpy as np
import platformdirs
import pytest
from label_scene import annotations_in, write_scene
from label_worlds import Yolo
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QMessageBox, QPushButton

from detviz.paths import RESOURCES


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path)


@pytest.fixture
def user(launch, scene):
    user = launch(*scene[1:], model=None)
    user.go("label")
    return user


def on_the_curve(user):
    point = user.window.explorer.curve.plot.curve.at(user.workspace.confidence)
    return pytest.approx((point.precision, point.recall))


def type_into(user, field, text):
    field.begin()
    QTest.keyClicks(field.combo, text)
    QTest.keyClick(field.combo, Qt.Key.Key_Return)
    user.settle()


def save_dialog(user):
    return next((each for each in user.window.findChildren(QFileDialog) if each.isVisible()), None)


def answer(user, text):
    (button,) = (each for each in user.window.findChildren(QPushButton) if each.isVisible() and each.text() == text)
    button.click()
    user.settle()


def test_the_curve_follows_drawing_moving_resizing_naming_and_deleting(user):
    assert on_the_curve(user) == (2 / 3, 2 / 3)
    type_into(user, user.view.new_class, "dog")
    user.drag((200, 30), (320, 130))
    assert "hits 2" in user.inspector and on_the_curve(user) == (1, 3 / 4)
    user.drag((260, 80), (200, 140))
    np.testing.assert_allclose(user.workspace.objects.boxes[3], [140, 90, 260, 190])
    assert on_the_curve(user) == (2 / 3, 2 / 4)
    user.drag((260, 90), (900, -50))
    user.drag((140, 100), (190, 111))
    np.testing.assert_allclose(user.workspace.objects.boxes[3], [190, 0, 400, 190])
    type_into(user, user.view.own_class, "<b>fox")
    assert "Labelled <b>fox" in user.inspector and "missed <b>fox" in user.tags()
    user.command("Delete the selected box")
    assert on_the_curve(user) == (2 / 3, 2 / 3)
    for _ in range(5):
        user.command("Undo")
    assert on_the_curve(user) == (1, 3 / 4)
    user.command("Redo")
    assert on_the_curve(user) == (2 / 3, 2 / 4)


def test_a_drag_inside_a_box_draws_unless_the_box_is_selected(user):
    user.drag((40, 40), (80, 80))
    user.drag((50, 50), (70, 70), shift=True)
    user.drag((-90, -10), (-40, 100))
    np.testing.assert_allclose(user.workspace.objects.boxes[3:], [[40, 40, 80, 80], [50, 50, 70, 70]])
    user.drag((330, 200), (350, 150))  # from another box's edge
    np.testing.assert_allclose(user.workspace.objects.boxes[[1, 5]], [[280, 200, 380, 280], [330, 150, 350, 200]])
    user.click((330, 240))
    user.drag((330, 240), (330, 400))
    np.testing.assert_allclose(user.workspace.objects.boxes[1], [280, 220, 380, 300])
    assert user.view.crowd.isChecked()


def test_keys_do_not_edit_outside_the_label_view(user):
    user.go("detections")
    user.command("Accept all shown detections")
    assert user.window.place == "label" and not user.workspace.dataset.unsaved


def test_accepted_detections_are_saved_as_model_labelled_after_one_question(user, scene):
    before = scene[1].read_bytes()
    for _ in range(2):
        user.command("Accept all shown detections")
    user.view.bars.picked.emit(0)
    user.command("Accept the selected detection")
    assert "Model-labelled here: 2 of 5" in user.inspector
    user.command("Save the labels")
    answer(user, "Cancel")
    out = scene[1]
    assert out.read_bytes() == before
    user.command("Save the labels")
    answer(user, "Save in the dataset")
    accepted = [each["bbox"] for each in annotations_in(out).values() if each.get("model_labelled")]
    assert accepted == [[200, 30, 120, 100], [140, 180, 80, 80]] and "labels.json" in user.inspector
    user.command("Undo")
    user.command("Save the labels")
    user.settle()
    assert len(annotations_in(out)) == 5


def test_edits_come_back_after_quitting(launch, user, scene):
    user.command("Accept all shown detections")
    assert user.window.close()
    again = launch(*scene[1:], model=None)
    assert on_the_curve(again) == (1, 3 / 4)
    assert "Restored unsaved edits" in again.window.notices.text.toPlainText()


def test_quitting_waits_while_an_edit_is_nowhere_on_disk(user):
    platformdirs.user_data_path("detviz").touch()
    user.command("Accept all shown detections")
    assert not user.window.close() and user.window.isVisible()
    user.window.findChild(QMessageBox).button(QMessageBox.StandardButton.Discard).click()
    assert not user.window.isVisible()


def test_ones_own_photo_gets_a_curve_and_keeps_its_labels(launch, tmp_path):
    Image.open(RESOURCES / "samples" / "astronaut.jpg").save(photo := tmp_path / "mine.jpg")
    user = launch(photo)
    user.go("label")
    shown = user.workspace.matched.shown(user.workspace.confidence)
    assert shown and user.window.explorer.curve.plot.curve is None
    user.command("Accept all shown detections")
    assert on_the_curve(user) == (1, 1)
    user.drag((400, 400), (450, 450), shift=True)
    assert on_the_curve(user) == (1, shown / (shown + 1))
    user.command("Save the labels")
    save_dialog(user).accept()
    user.settle()
    assert len(json.loads((tmp_path / "labels.json").read_text())["categories"]) == 20
    again = launch(photo)
    assert on_the_curve(again) == (1, shown / (shown + 1)) and not again.workspace.notices


def test_a_copy_is_offered_beside_the_dataset_and_not_in_it(launch, tmp_path):
    world = Yolo(tmp_path / "set")
    user = launch(world.root / "images" / "val", model=None)
    user.command("Export a copy of the dataset…")
    save_dialog(user).accept()
    user.settle()
    assert (tmp_path / "set-copy" / "annotations" / "instances_val.json").is_file()


def test_a_box_that_another_program_moved_too_is_asked_about(launch, tmp_path):
    world = Yolo(tmp_path / "set")
    user = launch(world.root / "data.yaml", model=None)
    user.go("label")
    user.click((50, 50))
    user.drag((50, 50), (60, 50))
    world.write("a", [("cat", (10, 10, 70, 70), 5)])
    user.command("Save the labels")
    answer(user, "Save in the dataset")
    assert world.read("a") == [("cat", (10, 10, 70, 70), 5)]
    answer(user, "Keep mine")
    assert world.read("a") == [("cat", (30, 20, 90, 80), 5)]
