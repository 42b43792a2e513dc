import itertools
import json
import shutil

import numpy as np
import pytest
from label_scene import DETECTIONS, write_scene
from PIL import Image
from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QFileDialog

from detviz.datasets.reading import Reading
from detviz.ui.shell.model_menu import ModelButton
from detviz.workspace.opening import Request


@pytest.fixture
def chosen(monkeypatch):
    """The detectors that the window asks for. None is loaded: these tests are about files."""
    models = []
    monkeypatch.setattr(ModelButton, "choose", lambda _, model, *__: models.append(model))
    return models


@pytest.fixture
def user(launch, chosen):
    return launch(model=None)


def notices(user):
    return user.window.notices.text.toPlainText()


def answer(user, start):
    (button,) = [each for each in user.window.intake.dialog.buttons if each.text().startswith(start)]
    button.click()
    user.settle()


def mean_ap(user):
    return user.workspace.metrics.curves.mean_ap


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_photos_labels_and_detections_meet_in_any_order(user, tmp_path, order):
    paths = write_scene(tmp_path, "p/q/r", "s/t/labels.json", "u/v/found.json")
    for number in order:
        user.drop(paths[number])
    dataset = user.workspace.dataset
    assert [entry.path for entry in dataset.photos] == [paths[0] / "a.png", paths[0] / "b.png"]
    assert (len(dataset.labels), len(dataset.results), notices(user)) == (4, 4, "")
    assert "hits 1" in user.inspector and user.workspace.photo.pixels is not None


def test_detections_that_fit_no_open_labels_wait_for_their_own(user, tmp_path, data):
    user.drop(write_scene(tmp_path)[0])
    user.drop(data / "cocoapi-100" / "detections.json")
    assert "none of its images" in notices(user) and len(user.workspace.dataset.labels) == 4
    user.command("Close all photos")
    user.drop(data / "cocoapi-100" / "labels.json")
    assert mean_ap(user) == pytest.approx(0.696973, abs=1e-6) and "none of its images" not in notices(user)


def test_detections_whose_classes_all_differ_can_be_mapped(user, tmp_path):
    photos, _, found = write_scene(tmp_path)
    names = {2: "kitten", 5: "puppy"}
    found.write_text(json.dumps([each | {"category_id": names[each["category_id"]]} for each in DETECTIONS]))
    user.drop(photos, found)
    assert "none of its classes (kitten, puppy)" in notices(user) and "under Mapping" in notices(user)
    page = user.go("dataset")
    page.show_tab("Mapping")
    user.settle()
    assert page.tab.targets == {"kitten": None, "puppy": None}
    page.tab.corrections.send("kitten", "cat")
    user.settle()
    assert user.workspace.dataset.results.scores.tolist() == [0.9, 0.3] and "none of its classes" not in notices(user)


def test_detections_on_one_split_are_not_blamed_for_the_others(user, tmp_path):
    for split in "train", "val":
        for folder in "images", "labels":
            (tmp_path / "set" / split / folder).mkdir(parents=True)
        Image.new("RGB", (100, 100)).save(tmp_path / f"set/{split}/images/{split}0.png")
        (tmp_path / f"set/{split}/labels/{split}0.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "set/data.yaml").write_text("train: train/images\nval: val/images\nnames: [cat]")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/val0.txt").write_text("cat 0.9 40 40 60 60")
    user.drop(tmp_path / "set")
    user.window.intake.open(Request([], detections=tmp_path / "run", reading=Reading("xyxy")))
    page = user.go("dataset")
    assert len(user.workspace.dataset.photos) == 2 and mean_ap(user) == 1
    assert "Scored only the split val" in page.summary.inspector.toPlainText()


def test_labels_and_detections_are_asked_about_one_after_the_other(user, tmp_path):
    rows = {"truth/a.txt": "cat 10 20 100 120", "found/a.txt": "cat 0.9 10 20 90 100"}
    for name, line in rows.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(line)
    Image.new("RGB", (400, 300), "teal").save(tmp_path / "a.png")
    user.drop(tmp_path)
    dialog = user.window.intake.dialog
    assert dialog.windowTitle() == "How are the labels written?"
    previews = [canvas.scene.preview for canvas in dialog.canvases]
    assert [preview.boxes.tolist() for preview in previews] == [[[10, 20, 100, 120]], [[10, 20, 110, 140]]]
    assert previews[0].photo.pixels[0, 0].tolist() == [0, 128, 128]
    answer(user, "Two corners")
    assert user.window.intake.dialog.windowTitle() == "How are the detections written?"
    answer(user, "Corner and size")
    assert user.workspace.matched.iou.tolist() == [1] and user.window.intake.dialog is None


def test_a_declined_question_is_reported(user, tmp_path):
    (tmp_path / "a.txt").write_text("cat 10 20 100 120")
    user.drop(tmp_path / "a.txt")
    user.window.intake.dialog.reject()
    user.settle()
    assert "a.txt: its labels were not opened" in notices(user)


def test_the_surveys_worked_example(user, data):
    user.drop(data / "survey-7")
    user.workspace.set_protocol("voc")
    user.enter("Match IoU", 0.3)
    assert mean_ap(user) == pytest.approx(0.2457, abs=5e-5)


def test_one_of_several_sets_of_detections_is_chosen(user, data):
    user.drop(data / "survey-cats")
    dialog = user.window.intake.dialog
    titles = [dialog.choices.item(row).text() for row in range(dialog.choices.count())]
    assert len(titles) == 7
    dialog.choices.setCurrentRow(titles.index("dets_classname_rel_xcycwh"))
    answer(user, "Show")
    user.workspace.set_protocol("voc")
    user.settle()
    assert user.workspace.dataset.detections_file.path.name == "dets_classname_rel_xcycwh"
    assert mean_ap(user) == pytest.approx(0.8958, abs=5e-5) and len(user.workspace.dataset.detection_sets) == 7


@pytest.mark.parametrize(
    ("drops", "photos", "boxes"),
    [
        (["chess-yolo"], 58, 386),
        (["chess-yolo/data.yaml"], 58, 386),
        (["chess-yolo/valid/labels"], 58, 386),
        (["coco-val50/annotations/instances_val2017.json"], 50, 382),
        (["coco-val50/val2017", "coco-val50/annotations"], 50, 382),
        (["tool-exports/labelme"], 3, 8),
    ],
)
def test_real_datasets(user, data, drops, photos, boxes):
    for name in drops:
        user.drop(data / name)
    dataset = user.workspace.dataset
    assert (len(dataset.photos), len(dataset.labels)) == (photos, boxes) and all(entry.path for entry in dataset.photos)


def test_whatever_does_not_load_is_named_while_the_rest_does(user, tmp_path):
    photos, _, _ = write_scene(tmp_path)
    (photos / "b.png").unlink()
    (photos / "torn.jpg").write_bytes(b"\xff\xd8")
    (photos / "more.json").write_text('{"images": [\n{]}')
    (photos / "raw.cr2").touch()
    user.drop(photos)
    assert [entry.name for entry in user.workspace.dataset.photos] == ["a.png", "b.png"]
    for told in ("torn.jpg: cannot be read", "more.json, line 2", "1 labelled photo: b.png", "1 file", "raw.cr2"):
        assert told in notices(user)


def test_class_names_may_follow_their_rows(user, tmp_path):
    (rows := tmp_path / "x" / "y" / "z" / "w").mkdir(parents=True)
    (rows / "a.txt").write_text("1 0.5 0.5 0.2 0.2")
    Image.new("RGB", (40, 30)).save(rows / "a.png")
    (names := tmp_path / "obj.names").write_text("cat\ndog\n")
    user.drop(rows)
    user.drop(names)
    assert user.workspace.objects.names == ["dog"] and "no class names" not in notices(user)


def test_a_checkpoint_is_split_off(user, qtbot, tmp_path):
    photos, _, _ = write_scene(tmp_path)
    with qtbot.waitSignal(user.window.intake.checkpoint_dropped) as dropped:
        user.drop(tmp_path / "best.PT", photos / "a.png", tmp_path / "last.pt")
    assert dropped.args == [tmp_path / "best.PT"] and len(user.workspace.dataset.photos) == 1
    assert notices(user) == "One detector runs at a time: loading best.PT, and not last.pt."


def test_pasting_a_picture_files_and_paths(user, tmp_path):
    photos, _, _ = write_scene(tmp_path)
    clipboard, picture, files = QGuiApplication.clipboard(), QImage(30, 20, QImage.Format.Format_RGB32), QMimeData()
    picture.fill(0xFF102030)
    clipboard.setImage(picture)
    user.command("Paste photo")
    np.testing.assert_array_equal(user.workspace.photo.pixels, np.full((20, 30, 3), [16, 32, 48]))
    files.setUrls([QUrl.fromLocalFile(photos / "a.png")])
    user.window.intake.take(files)
    clipboard.setText(shutil.move(photos / "b.png", photos / "b 2.png").as_uri())
    user.command("Paste photo")
    assert [entry.name for entry in user.workspace.dataset.photos[1:]] == ["a.png", "b 2.png"]
    clipboard.setText("/" + "words " * 900)
    user.command("Paste photo")
    assert "no photo or file" in notices(user)


def test_the_open_dialog_starts_where_it_ended(user, tmp_path, monkeypatch):
    photos, asked = write_scene(tmp_path)[0], []

    def choose(_, __, folder, filters, **___):
        asked.append((folder, filters))
        return [str(photos / "a.png")], ""

    monkeypatch.setattr(QFileDialog, "getOpenFileNames", choose)
    for _ in range(2):
        user.command("Open…")
    assert asked[1][0] == str(photos) and "*.HEIC" in asked[1][1].split(";;")[0]
