import json

import numpy as np
import pytest
from label_scene import DETECTIONS, annotations_in, write_scene
from patches import write_patches
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog
from toy_detectors import ColourDetector

import detviz
from detviz.datasets.coco_writer import save_results
from detviz.evaluation.confidence import ClassConfidences
from detviz.evaluation.errors import Errors
from detviz.explain.causes import Cause, Endings
from detviz.ui.widgets.changed_settings import changed_texts
from detviz.workspace.request import DetectionsFile


def press(user, key):
    user.window.activateWindow()
    QApplication.processEvents()
    QTest.keyClick(user.window, key)
    user.settle()


def choose_file(user, path):
    dialog = next(each for each in user.window.findChildren(QFileDialog) if each.isVisible())
    dialog.fileSelected.emit(str(path))
    dialog.reject()
    user.settle()


@pytest.fixture
def spoilt(tmp_path):
    """The dog of b.png is labelled as a cat."""
    _, labels, found = write_scene(tmp_path)
    content = json.loads(labels.read_text())
    content["annotations"][3]["category_id"] = 2
    labels.write_text(json.dumps(content))
    return labels, found


@pytest.fixture
def patches(tmp_path):
    return write_patches(tmp_path / "set", 40)


def test_one_key_mends_a_label_in_its_own_file_and_another_takes_that_back(launch, spoilt):
    user = launch(*spoilt, model=None)
    page, before = user.go("audit"), user.workspace.metrics.curves.mean_ap
    assert (page.queue.current.caption, user.workspace.current.name) == ("cat → dog", "b.png")
    promised = page.queue.map_if_mended
    press(user, Qt.Key.Key_Y)
    assert user.workspace.metrics.curves.mean_ap == pytest.approx(promised) and promised > before
    assert f"{100 * before:.1f}" in page.inspector.toPlainText() and "flatter" in page.inspector.toPlainText()
    press(user, Qt.Key.Key_Backspace)
    assert user.workspace.metrics.curves.mean_ap == before and page.queue.current.caption == "cat → dog"
    press(user, Qt.Key.Key_Y)
    user.workspace.editor.saver.save()
    user.settle()
    saved = annotations_in(spoilt[0])
    assert len(saved) == 4 and (saved[90]["category_id"], saved[90]["model_labelled"]) == (5, True)


def test_a_dismissal_is_remembered_and_edit_leads_to_the_label(launch, spoilt):
    user = launch(*spoilt, model=None)
    user.go("audit")
    press(user, Qt.Key.Key_E)
    assert user.window.place == "label" and user.workspace.editor.selected.box == (50, 50, 250, 250)
    user.go("audit")
    press(user, Qt.Key.Key_X)
    assert "class" not in [each.kind for each in launch(*spoilt, model=None).go("audit").queue.suspects]


def test_a_wrong_class_is_explained_as_one_and_accepting_it_replaces_the_label(launch, spoilt):
    user = launch(*spoilt, model=None)
    user.command("Next photo")
    user.workspace.select_source(0, 1)
    user.settle()
    assert "on a labelled cat, IoU 1.00" in user.inspector and "The label is suspect" in user.inspector
    user.go("label")
    user.command("Accept the selected detection")
    assert user.workspace.objects.names == ["dog"]


def test_two_files_of_one_name_are_compared(launch, tmp_path):
    _, labels, old = write_scene(tmp_path, detections="old/found.json")
    (new := tmp_path / "new" / "found.json").parent.mkdir()
    new.write_text(json.dumps([*DETECTIONS[:3], DETECTIONS[3] | {"score": 0.2}]))
    user = launch(labels, detections=old, model=None)
    page = user.go("compare")
    page.compare_with(DetectionsFile(new))
    page.bar.setCurrentIndex(1)
    user.settle()
    assert [side.title for side in page.second.sides] == ["old/found.json", "new/found.json"]
    assert page.overview.kind.group.button(0).text() == "Lost 1" and "same mAP" in page.overview.verdict.text()
    page.overview.gallery.opened.emit(page.overview.gallery.crops.crop_at(0))
    user.settle()
    assert (
        "B loses it at Confidence" in page.inspector.toPlainText()
        and "0.20 is under 0.50" in page.photo.trails.toPlainText()
    )
    assert [(len(scene.only.detections), len(scene.only.missed)) for scene in page.photo.scenes] == [(1, 0), (0, 1)]


def test_a_model_of_other_classes_is_compared_with_itself_and_measured(launch, patches):
    user = launch(patches, model=ColourDetector())
    user.workspace.change(max_detections=1)
    user.workspace.set_confidence(0.11)
    page = user.go("compare")
    assert page.second.runner is user.workspace.runner and "the detection limit" in page.inspector.toPlainText()
    page.bar.setCurrentIndex(2)
    user.settle()
    page.speed.button.click()
    user.settle()
    (point,) = page.speed.tradeoff.points.values()
    labels = detviz.load_labels(patches).subset(range(0, 40, 2))
    assert point.mean_ap == pytest.approx(
        detviz.evaluate(labels, detviz.run_detector(labels, ColourDetector()), iou=0.5).mean_ap
    )


def test_an_applied_action_gives_its_figure_in_the_window(launch, patches, tmp_path):
    user = launch(patches, model=ColourDetector())
    workspace = user.workspace
    workspace.set_input_size(128)
    workspace.set_match_iou(0.3)
    workspace.set_confidence(1.0)
    page = user.go("advice")
    page.actions_tab.rerun.click()
    user.settle()
    cards, tuning = (
        [card.action for card in page.actions_tab.cards if card.action and card.action.changes],
        workspace.tuning,
    )
    assert {"input", "thresholds"} <= {action.kind for action in cards}
    for action in cards:
        page.actions_tab.taken.emit(action)
        user.settle()
        matches = workspace.metrics.matches
        labels, results = matches.labels.subset(action.photos), matches.results.subset(action.photos)
        hits, false_alarms, misses = (each[action.photos].sum() for each in matches.image_counts(workspace.confidence))
        figures = {
            "mAP": detviz.evaluate(labels, results, iou=0.3).mean_ap,
            "F1": 2 * hits / (2 * hits + false_alarms + misses),
        }
        assert figures[action.metric] == pytest.approx(action.after), action.title
        workspace.tune(tuning)
    user.command("Export the report…")
    choose_file(user, tmp_path / "report.html")
    page.export.click()
    choose_file(user, tmp_path / "confidences.json")
    assert "What to do" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "confidences.json").read_text())["confidences"].keys() == {"red", "green"}


def test_each_class_has_its_own_confidence_on_the_photo_and_in_every_count(launch, tmp_path):
    user = launch(*write_scene(tmp_path)[1:], model=None)
    workspace = user.workspace
    workspace.set_confidence(own := ClassConfidences(0.5, {"cat": 0.2, "dog": 0.85}))
    user.settle()
    assert {"cat 0.90", "cat 0.30"} <= set(user.tags()) and "dog 0.80" not in user.tags()
    matches = workspace.metrics.matches
    plain = detviz.evaluate(matches.labels, matches.results.take(np.array([0, 2])), iou=0.5).matches
    point = workspace.metrics.curves.overall.at(own)
    assert (point.hits, point.false_alarms, point.misses) == (1, 1, 2)
    assert Errors(matches).counts(own) == Errors(plain).counts()
    assert (Errors(matches).confusion(own).counts == Errors(plain).confusion().counts).all()
    assert workspace.metrics.tally(workspace.dataset.photos[1].key, own) == (0, 0, 1)
    assert Endings.of_file(matches).causes(own, Cause.NO_BOX)[3] == Cause.CONFIDENCE
    for place in "dataset", "causes", "label", "compare":
        user.go(place)
    workspace.tune(workspace.tuning)
    assert workspace.confidence == own


@pytest.mark.parametrize("has_model", [True, False])
def test_a_filter_changes_the_figures_and_shows_beside_them(launch, patches, tmp_path, has_model):
    labels = detviz.load_labels(patches)
    results = detviz.run_detector(labels, ColourDetector())
    save_results(found := tmp_path / "found.json", labels, results)
    user = launch(patches, model=ColourDetector()) if has_model else launch(patches, found, model=None)
    menu = user.window.filmstrip.header.classes
    menu.setCurrentIndex(menu.findText("red"))
    menu.activated.emit(menu.currentIndex())
    user.settle()
    images = np.unique(labels.image_index[labels.classes == 0])
    expected = detviz.evaluate(labels.subset(images), results.subset(images), iou=0.5).mean_ap
    assert len(images) < 40 and user.workspace.metrics.curves.mean_ap == pytest.approx(expected)
    assert "Only photos with red" in changed_texts(user.workspace)
    user.go("causes")


def test_photos_without_labels_get_counts_crops_and_a_doubtful_first(launch, patches):
    for file in (patches / "labels").iterdir():
        file.unlink()
    user = launch(patches / "images", model=(detector := ColourDetector()))
    user.workspace.set_confidence(0.9)
    view = user.go("dataset").unlabelled
    found = [detector.trace(entry.path).replay().detections for entry in user.workspace.dataset.photos]
    assert sum(row.value for row in view.classes.rows) == sum(each.reaching(0.9) for each in found) > 0
    assert view.gallery.crops.count == view.classes.rows[0].value
    doubts = [np.maximum(1 - 3 * abs(each.scores - 0.9), 0).sum() for each in found]
    assert view.doubtful.crops.crop_at(0).entry is user.workspace.dataset.photos[int(np.argmax(doubts))]


def test_no_two_commands_share_a_key(launch, spoilt):
    window = launch(*spoilt, model=None).window
    keys = [action.shortcut().toString() for action in window.commands.values() if not action.shortcut().isEmpty()]
    assert len(set(keys)) == len(keys) and not {"Y", "E", "X"} & set(keys)


def test_an_edit_is_an_answer_too_and_answers_stay_with_their_dataset(launch, spoilt, tmp_path):
    user = launch(*spoilt, model=None)
    page = user.go("audit")
    press(user, Qt.Key.Key_E)
    user.workspace.editor.change(name="dog")
    user.workspace.editor.change(box=(50, 50, 251, 251))
    assert "With 1 fix" in user.go("audit").inspector.toPlainText()
    press(user, Qt.Key.Key_Backspace)
    assert not user.workspace.dataset.unsaved
    press(user, Qt.Key.Key_X)
    user.command("Close all photos")
    user.drop(*write_scene(tmp_path / "other")[1:])
    assert not page.queue.answers
