import shutil
from pathlib import Path

import pytest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMessageBox

import detviz
from detviz.paths import RESOURCES

SAMPLES = RESOURCES / "samples"


def shown(user, kind):
    return next((each for each in user.window.findChildren(kind) if each.isVisible()), None)


def choose(user, path):
    """As after a yes to the file dialog's own question about replacing."""
    dialog = shown(user, QFileDialog)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.setDirectory(str(path.parent))
    dialog.findChild(QLineEdit).setText(path.name)
    dialog.accept()
    user.settle()


@pytest.mark.parametrize(
    ("place", "command", "theirs", "kind", "name"),
    [
        ("detections", "Export the view…", "astronaut.jpg", "is a photo", "view.png"),
        ("detections", "Export the view…", "cat.jpg", "is a photo, and is one of the files being read", "view.svg"),
        ("detections", "Export the detections…", "labels.json", "holds COCO labels", "found.json"),
        ("nms", "Export the player as an animation…", "astronaut.jpg", "is a photo", "nms.gif"),
        ("dataset", None, "labels.json", "holds COCO labels", "figures.csv"),
    ],
)
def test_an_export_keeps_other_files_and_replaces_its_own(launch, tmp_path, place, command, theirs, kind, name):
    folder = Path(shutil.copytree(SAMPLES, tmp_path / "photos"))
    user = launch(folder / "cat.jpg", labels=SAMPLES / "labels.json") if command else launch(SAMPLES)
    page = user.go(place)
    ask = (lambda: user.command(command)) if command else page.summary.export.click
    ask()
    choose(user, folder / theirs)
    refusal = shown(user, QMessageBox)
    assert refusal.text().startswith(f"{theirs} {kind}")
    assert (folder / theirs).read_bytes() == (SAMPLES / theirs).read_bytes()

    refusal.defaultButton().click()
    choose(user, out := tmp_path / name)
    first = out.stat().st_ino
    ask()
    choose(user, out)
    assert shown(user, QMessageBox) is None and out.stat().st_ino != first


@pytest.mark.parametrize("name", ["window.png", "window.jpg"])
def test_a_screenshot_replaces_only_a_screenshot(qapp, tmp_path, detector_named, name):
    photo, out = (Path(shutil.copy(SAMPLES / "cat.jpg", tmp_path / each)) for each in ("cat.jpg", name))
    options = {"detector": detector_named("fcos"), "screenshot": out}
    with pytest.raises(detviz.InputError, match="is a photo, not a screenshot"):
        detviz.show(photo, **options)
    with pytest.raises(detviz.InputError, match="one of the files being read"):
        detviz.show(tmp_path, force=True, **options)
    assert out.read_bytes() == photo.read_bytes()
    detviz.show(photo, force=True, **options)
    first = out.stat().st_ino
    detviz.show(photo, **options)
    assert out.stat().st_ino != first


def test_a_name_with_another_suffix_is_refused(launch, tmp_path):
    user = launch(SAMPLES / "cat.jpg")
    user.command("Export the view…")
    choose(user, tmp_path / "view.pdf")
    assert shown(user, QMessageBox).text() == "view.pdf must end in .png or .svg."
    assert not (tmp_path / "view.pdf").exists()
