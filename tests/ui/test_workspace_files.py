import json
import shutil

import numpy as np
import pytest
from looking import pixels_of
from PySide6.QtWidgets import QFileDialog

from detviz.errors import InputError
from detviz.paths import RESOURCES
from detviz.ui.widgets.named_controls import operate
from detviz.workspace.views.workspace_file import WorkspaceFile

SAMPLES = RESOURCES / "samples"


@pytest.fixture
def project(tmp_path):
    """Two labelled photos, and a file of detections for them."""
    folder = tmp_path / "mine"
    (folder / "photos").mkdir(parents=True)
    coco = json.loads((SAMPLES / "labels.json").read_text())
    coco["images"] = coco["images"][1:3]
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] in (2, 3)]
    for image in coco["images"]:
        shutil.copy(SAMPLES / image["file_name"], folder / "photos")
    (folder / "photos" / "labels.json").write_text(json.dumps(coco))
    (folder / "found.json").write_text(json.dumps([{**each, "score": 0.9} for each in coco["annotations"]]))
    return folder


def on_detections(launch, project, **options):
    return launch(project / "photos", model=None, detections=project / "found.json", **options)


def save(user, path):
    user.window.keeper.save(path)
    user.settle()


def test_a_workspace_gives_the_same_picture_from_another_folder(launch, project, tmp_path):
    for name in ("faster-rcnn", "resnet18"):
        shutil.copy(RESOURCES / "weights" / f"{name}.safetensors", project)
    user = launch(project / "photos", model=project / "faster-rcnn.safetensors")
    user.command("Close photo")
    user.enter("NMS IoU", 0.35)
    user.enter("Confidence", 0.2)
    user.go("nms")
    found = user.workspace.replay.nms.candidates
    user.workspace.select_source(int(found.sources[3]), int(found.labels[3]))
    user.settle()
    for name, value in (("Pass", "RPN"), ("Player", 4)):
        assert operate(user.window.navigator.controls()[name], value)
        user.settle()
    user.command("Zoom in")
    save(user, project / "case.detviz")
    picture, selection = pixels_of(user.canvas.grab().toImage()), vars(user.workspace.selection)
    assert str(tmp_path) not in (project / "case.detviz").read_text()

    theirs = project.rename(tmp_path / "theirs")
    other = launch(theirs / "case.detviz", model=None)
    assert other.workspace.notices == []
    assert [entry.path for entry in other.workspace.dataset.photos] == [theirs / "photos" / "cat.jpg"]
    assert (other.workspace.tuning, vars(other.workspace.selection)) == (user.workspace.tuning, selection)
    assert (other.view.which.index, other.view.player.step) == (1, 4)
    np.testing.assert_array_equal(pixels_of(other.canvas.grab().toImage()), picture)


def test_what_is_missing_or_changed_is_named(launch, project):
    user = on_detections(launch, project)
    save(user, project / "case.detviz")
    labels = project / "photos" / "labels.json"
    labels.write_text(labels.read_text().replace("345", "300"))
    shutil.copy(SAMPLES / "photographer.jpg", project / "photos" / "astronaut.jpg")
    user.drop(project / "case.detviz")
    assert user.workspace.notices == [
        f"{project / 'photos' / 'astronaut.jpg'} has changed since this was saved.",
        f"The labels in {labels} have changed since this was saved.",
    ]
    shutil.rmtree(project / "photos")
    user.window.ensure_detector = lambda: None
    user.drop(project / "case.detviz")
    assert f"{project / 'photos'} is missing." in user.workspace.notices


@pytest.mark.parametrize("model", ["fcos_resnet50_fpn", "someone/some-model", "best.pt"])
def test_opening_loads_no_model_that_is_not_there(launch, project, monkeypatch, model):
    monkeypatch.setenv("TORCH_HOME", str(project))
    user = on_detections(launch, project)
    monkeypatch.setattr(user.window.model_button, "choose", lambda *_, **__: pytest.fail("a model was asked for"))
    (project / "a.detviz").write_text(json.dumps({"detviz_workspace": 1, "view": {"model": model}}))
    user.drop(project / "a.detviz")
    assert any("not on this computer" in each or "is no detector" in each for each in user.workspace.notices)


def test_bookmarks_are_written_at_once_and_the_last_workspace_is_offered(launch, project):
    user = on_detections(launch, project, remember=True)
    user.window.preferences.tour_seen = True
    page = user.go("dataset")
    page.show_tab("Step by step")
    user.settle()
    page.tab.player.go(2)
    user.command("Add a bookmark…")
    user.window.keeper.dialog.note.setPlainText("<b>Look</b> here")
    user.window.keeper.dialog.accept()
    user.go("detections")
    user.window.findChild(QFileDialog).fileSelected.emit(str(project / "case.detviz"))
    user.settle()
    user.window.close()

    again = launch(project / "photos" / "cat.jpg", model=None, detections=project / "found.json", remember=True)
    again.window.keeper.offer_the_last()
    again.window.banner.buttons[0].click()
    again.settle()
    (bookmark,) = again.window.keeper.bookmarks
    assert again.window.place is None and len(again.workspace.dataset.photos) == 2
    again.window.keeper.visit(bookmark)
    again.settle()
    assert again.window.page.tab.player.step == 2 and again.window.banner.text.text().endswith("<b>Look</b> here")
    again.window.keeper.remove(bookmark)
    again.settle()
    file = WorkspaceFile.read(project / "case.detviz")
    assert (file.bookmarks, file.view.place) == ((), "detections")


@pytest.mark.parametrize("content", ['{"detviz_workspace": 2, "view": {}}', "my notes"])
def test_saving_replaces_no_foreign_file(launch, project, content):
    user = on_detections(launch, project)
    (project / "a.detviz").write_text(content)
    save(user, project / "a.detviz")
    assert (project / "a.detviz").read_text() == content
    assert "Choose another name" in user.workspace.notices[-1]


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ({"photo": "\\\\server\\share\\a.jpg"}, "another computer"),
        ({"zoom": [0, 0, 1]}, "zoom"),
        ({"stage": "nms"}, "stage"),
        ({"tuning": {"detector": {"settings": {"nms_iou": 7}}}}, "nms_iou"),
    ],
)
def test_a_bad_workspace_names_its_fault(tmp_path, view, cause):
    (tmp_path / "a.detviz").write_text(json.dumps({"detviz_workspace": 1, "view": view}))
    with pytest.raises(InputError, match=rf"a\.detviz: .*{cause}"):
        WorkspaceFile.read(tmp_path / "a.detviz")
