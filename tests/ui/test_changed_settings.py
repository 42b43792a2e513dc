"""Settings belong to the data that they were set on, and show beside the figures."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMenu, QToolTip

from detviz.paths import RESOURCES
from detviz.ui import theme
from detviz.workspace.dataset.class_map import Corrections
from detviz.workspace.preferences import Preferences, settings_file

SAMPLES = RESOURCES / "samples"
RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
TUNED = ["Input size 128", "Protocol VOC07", "NMS IoU 0.25", "Match IoU 0.75", "Confidence 0.30"]


@pytest.fixture
def datasets(tmp_path):
    return [Path(shutil.copytree(SAMPLES, tmp_path / name)) for name in "ab"]


def tune(user):
    user.go("input")
    for name, value in (("Input size", 128), ("NMS IoU", 0.25), ("Match IoU", 0.75), ("Confidence", 0.3)):
        user.enter(name, value)
    user.pick(user.go("dataset").summary.protocol, 2)
    user.go("detections")


def shown(user):
    """The AP's line, and the settings beside it."""
    panel = user.window.explorer.curve
    return panel.title.text(), [pill.text for pill in panel.changed.pills]


def click(user, pills, text):
    (frame,) = [frame for frame, pill in pills.placed if pill.text == text]
    QTest.mouseClick(pills, Qt.MouseButton.LeftButton, pos=frame.center())
    user.settle()


def keep(user):
    user.window.close()
    return json.loads(settings_file().read_text())


def test_settings_return_on_the_next_launch_with_their_own_data_alone(launch, datasets):
    first, second = datasets
    user = launch(first, model=None, remember=True)
    usual = shown(user)
    tune(user)
    tuned = shown(user)
    assert usual[0].startswith("Pooled COCO AP") and usual[1] == []
    assert tuned[0].startswith("Pooled VOC07 AP") and tuned[1] == TUNED
    user.window.close()

    for path, expected in ((second, usual), (first / "labels.json", tuned), (first, tuned)):
        user = launch(path, model=None, remember=True)
        assert shown(user) == expected
        user.window.close()
    user = launch(first, model=None, remember=True)
    user.command("Reset all thresholds")
    assert shown(user) == usual and keep(user)["tunings"] == []


def test_settings_leave_with_their_data_and_return_with_it(launch, datasets):
    first, second = datasets
    user = launch(model=None)
    usual = shown(user)
    tune(user)
    user.drop(first)  # for which the samples make way
    assert shown(user) == usual
    tune(user)
    tuned = shown(user)
    for path, expected in ((second, usual), (first, tuned)):
        user.command("Close all photos")
        user.drop(path)
        assert shown(user) == expected
    user.drop(second)
    assert shown(user)[1] == TUNED
    user.workspace.go_to(0)
    for _ in range(4):
        user.command("Close photo")
    assert shown(user) == usual


def test_a_detector_does_not_get_anothers_settings(launch, datasets):
    user = launch(datasets[0], model=None, remember=True)
    tune(user)
    user.window.close()
    user = launch(datasets[0], model="fcos", remember=True)
    assert shown(user)[1] == ["Protocol VOC07", "Match IoU 0.75"]
    user.window.model_button.choose("faster-rcnn")
    user.settle()
    assert shown(user)[1] == TUNED


def test_a_file_of_detections_keeps_its_confidence(launch, datasets):
    files = {"model": None, "remember": True, "detections": RELEASED / "exports" / "detect.json"}
    user = launch(datasets[0], **files)
    user.enter("Confidence", 0.2)
    user.window.close()
    assert shown(launch(datasets[0], **files))[1] == ["Confidence 0.20"]
    assert shown(launch(datasets[1], **files))[1] == []


def test_two_windows_keep_each_others_settings(launch, datasets):
    users = [launch(path, model=None, remember=True) for path in datasets]
    for user, iou in zip(users, (0.6, 0.7), strict=True):
        user.enter("Match IoU", iou)
        user.window.close()
    found = [shown(launch(path, model=None, remember=True))[1] for path in datasets]
    assert found == [["Match IoU 0.60"], ["Match IoU 0.70"]]


def test_every_changed_setting_shows_beside_the_figures_and_a_click_resets_it(launch, monkeypatch):
    monkeypatch.setattr("detviz.detectors.torchvision.base.has_fast_bfloat16", lambda _: True)
    user = launch(SAMPLES, model=None)
    usual = shown(user)
    tune(user)
    user.workspace.set_protocol("coco", 3)
    user.workspace.change(top_k=50, proposal_floor=0.1, proposal_nms_iou=0.5, max_proposals=9)
    user.workspace.change(score_floor=0.1, max_detections=7)
    Corrections(user.workspace).send("cat", None)
    user.command("Compute in bfloat16")
    everything = shown(user)[1]
    assert len(everything) == 13 and {"bfloat16", "Cap per class 3", "1 class remapped"} < set(everything)
    assert [pill.text for pill in user.go("dataset").summary.changed.pills] == everything

    user.go("detections")
    pills = user.window.explorer.curve.changed
    assert all(pills.rect().contains(frame) for frame, _ in pills.placed)
    click(user, pills, f"{len(everything) - len(pills.placed) + 1} more")
    menu = pills.findChild(QMenu)
    menu.actions()[-1].trigger()
    menu.close()
    user.settle()
    for count, text in enumerate(everything[:-1]):
        assert shown(user)[1] == everything[count:-1]
        click(user, pills, text)
    assert shown(user) == usual


def test_a_drag_does_not_move_the_curve(launch):
    user = launch(SAMPLES)
    plot = user.window.explorer.curve.plot
    before = plot.geometry()
    for _ in user.slide("NMS IoU", 0.1, 0.9):
        assert shown(user)[1] and plot.geometry() == before


@pytest.mark.parametrize(
    ("name", "typed", "value", "message"),
    [
        ("Input size", "2000", 2000, ""),
        ("Input size", "1,300", 1300, ""),
        ("Input size", "5", 32, "Input size goes from 32 to 4096"),
        ("Confidence", "0.001", 0.001, ""),
        ("Confidence", "0,25", 0.25, ""),
        ("Confidence", "15", 1, "Confidence goes from 0 to 1"),
        ("Confidence", "0.2x", 0.5, ""),
        ("Match IoU", "0.555", 0.555, ""),
    ],
)
def test_a_number_field_drops_no_key(launch, monkeypatch, name, typed, value, message):
    told = []
    monkeypatch.setattr(QToolTip, "showText", lambda _, text, *__: told.append(text))
    user = launch(SAMPLES / "cat.jpg", model="fcos" if name == "Input size" else "faster-rcnn")
    user.go("input")
    box = user.slider(name).box
    box.selectAll()
    QTest.keyClicks(box, typed)
    assert box.text() == typed
    QTest.keyClick(box, Qt.Key.Key_Return)
    user.settle()
    assert getattr(user.workspace, name.lower().replace(" ", "_")) == float(box.text()) == value
    assert "".join(told) == message


def test_leaving_a_number_field_does_not_round_it(launch):
    user = launch(SAMPLES / "cat.jpg")
    user.workspace.set_confidence(0.123456789)
    user.settle()
    QTest.keyClick(user.slider("Confidence").box, Qt.Key.Key_Return)
    assert user.workspace.confidence == pytest.approx(0.123456789, abs=1e-12)


def write_settings(content):
    settings_file().parent.mkdir(parents=True, exist_ok=True)
    settings_file().write_text(content)


def test_the_settings_of_the_first_release_open_whole(launch, datasets):
    first, second = datasets
    released = (RELEASED / "settings.json").read_text().replace('"/photos/chess"', json.dumps(str(first)))
    write_settings(released)
    loaded = msgspec.to_builtins(Preferences.load())
    for name in ("geometry", "splitter", "theme", "stage", "recent", "tour_seen"):
        assert loaded[name] == json.loads(released)[name]
    tuned = ["Input size 200", "NMS IoU 0.30", "Match IoU 0.75", "Confidence 0.25"]
    for path, expected in ((second, []), (first, tuned), (first, tuned), (second, [])):
        user = launch(path, model=None, remember=True)
        assert (user.workspace.model.title, user.window.explorer.stage) == ("FCOS", "points")
        assert shown(user)[1] == expected and theme.colours() is theme.DARK
        assert keep(user)["format"] == 2


@pytest.mark.parametrize(
    "content",
    [
        '{"format": 3}',
        '{"format": 3, "theme": {"name": "sepia"}}',
        '{"format": "3.0"}',
        '{"format": 2, "lessons": []}',
        "format = 3",
        '{"format": 1, "theme": 7',
        '{"format": 1, "tuning": {"model": "fcos", "settings": {"nms_iou": 7}}}',
    ],
)
@pytest.mark.parametrize("is_there_at_launch", [True, False])
def test_settings_that_this_release_cannot_read_are_left_as_they_are(launch, content, is_there_at_launch):
    if is_there_at_launch:
        write_settings(content)
    user = launch(SAMPLES / "cat.jpg", remember=True)
    assert any("left as it is" in notice for notice in user.workspace.notices) == is_there_at_launch
    write_settings(content)
    user.window.close()
    assert settings_file().read_text() == content
