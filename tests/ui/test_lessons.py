import dataclasses
import json
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QFontDatabase, QHelpEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolTip
from torchvision import ops

from detviz.cli.app import main
from detviz.detectors.catalogue import BUNDLED
from detviz.detectors.loading import load_detector
from detviz.errors import InputError
from detviz.paths import DOCS, RESOURCES
from detviz.pipeline.architecture import STAGES
from detviz.ui.lessons.toys import maps
from detviz.ui.lessons.toys.index import TOYS, check_toys
from detviz.ui.widgets.named_controls import operate, read
from detviz.workspace.lessons.facts import FACTS
from detviz.workspace.lessons.filling import filled, names_in
from detviz.workspace.lessons.lesson import course, read_lesson
from detviz.workspace.lessons.words import GLOSSARY, LANGUAGES, stage_summaries

SAMPLES = RESOURCES / "samples"
NAMES = re.findall(r"\S+", "iou nms map rcnn fast-rcnn roi-align faster-rcnn fpn retinanet fcos yolo detr")


@cache
def quick(name):
    """A bundled detector on a small input and few regions."""
    detector = load_detector(name, device="cpu")
    defaults = dataclasses.replace(detector.info.defaults, max_proposals=40)
    detector.info = dataclasses.replace(detector.info, input_size=160, defaults=defaults)
    if hasattr(detector, "propose"):
        detector.propose = lambda pixels, propose=detector.propose: propose(pixels[:96, :96])[:12]
    return detector


@pytest.fixture(autouse=True)
def quick_and_offline(monkeypatch, tmp_path):
    def load(model, **options):
        return quick(model) if model in BUNDLED else load_detector(model, **options)

    monkeypatch.setattr("detviz.workspace.runner._loading", lambda: SimpleNamespace(load_detector=load))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "no models"))
    monkeypatch.setattr("detviz.workspace.runner._TRIAL_SIDE", 32)


def crowd(folder):
    """Eighteen astronauts, and a crowd region."""
    one = np.asarray(Image.open(SAMPLES / "astronaut.jpg").resize((128, 128)))[:, :96]
    Image.fromarray(np.tile(one, (3, 6, 1))).save(folder / "crowd.png")
    boxes = [[96 * column + 5, 128 * row + 4, 86, 124] for row in range(3) for column in range(6)]
    rows = [{"image_id": 1, "category_id": 1, "bbox": box, "iscrowd": int(box is boxes[-1])} for box in boxes]
    coco = {"images": [{"id": 1, "file_name": "crowd.png"}], "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_text(json.dumps(coco | {"annotations": rows}))
    return folder


def nothing(folder):
    Image.new("RGB", (320, 120), "grey").save(folder / "grey.png")
    return folder / "grey.png"


def play(user, lesson, with_toys=True):
    """Every step and its answer, in both languages. Gives what was lacking, by step."""
    teacher, lacks = user.window.teacher, {}
    for number, step in enumerate(lesson.steps):
        if step.toy and not with_toys:
            continue
        teacher.go(number) if teacher.lesson is lesson else teacher.start(lesson, number)
        user.qtbot.waitUntil(user.window.settled, timeout=120_000)
        if question := teacher.told.question:
            teacher.panel.options.buttons[question.right].click()
            user.qtbot.waitUntil(user.window.settled, timeout=120_000)
        if teacher.figure is None:
            controls, wanted = user.window.navigator.controls(), lesson.view_of(step, bool(question)).controls
            is_set = {name: read(controls[name]) == value for name, value in wanted.items() if name in controls}
            assert all(is_set.values()) or teacher.told.lacks, (lesson.name, number + 1, is_set)
        for language in LANGUAGES:
            teacher.panel.set_language(language)
            teacher.refresh()
            told = teacher.told
            words = " ".join(
                [*told.paragraphs, told.do, *([told.question.text, told.question.why] if question else [])]
            )
            where = f"{lesson.name}:{number + 1} in {language}"
            assert told.paragraphs or told.lacks, where
            assert not re.search(r"[{}]|\b(nan|inf|None)\b(?!\. No)", words), where
            assert bool(re.search("[가-힣]", words)) == (language == "ko") or not words.strip(), where
            assert (teacher.problems, teacher.is_teaching, "time" in told.lacks) == ([], True, False), where
        lacks |= {f"{lesson.name}:{number + 1}": told.lacks} if told.lacks else {}
    return lacks


@pytest.mark.parametrize("photos", [lambda _: SAMPLES, crowd, nothing], ids=["samples", "crowd", "nothing"])
def test_every_step_plays(launch, tmp_path, photos):
    user, lacks = launch(path := photos(tmp_path), model=None), {}
    for lesson in course().values():
        lacks |= play(user, lesson, with_toys=path == SAMPLES)
    assert user.workspace.notices == user.window.failures == [] and user.window.size().toTuple() == (1280, 720)
    without_weights = {where for where, lack in lacks.items() if lack == ("detector",)}
    assert {where.partition(":")[0] for where in without_weights} == {"yolo", "detr"}
    if path == SAMPLES:
        assert lacks.keys() == without_weights
    elif photos is nothing:
        assert (lacks["iou:3"], lacks["iou:6"]) == (("object",), ("labels",))


@pytest.mark.parametrize("name", ["yolo", "detr"])
def test_the_last_two_play_with_their_detectors(launch, name):
    if name == "yolo":
        from seeded_yolos import checkpoint

        user = launch(SAMPLES / "cat.jpg", model=checkpoint("yolov10n"))
    else:
        from seeded_transformers import seeded_detector

        user = launch(SAMPLES / "cat.jpg", model=seeded_detector("detr"))
    lesson = course()[name]
    lacks = play(user, replace(lesson, view=replace(lesson.view, model="yours")), with_toys=False)
    assert not any("detector" in lack for lack in lacks.values())


def test_both_languages_quote_the_same_numbers():
    assert list(course()) == NAMES
    for lesson in course().values():
        check_toys(lesson)
        assert sum(step.ask is not None for step in lesson.steps) >= 2
        for text in (text for step in lesson.steps for text in step.texts() if isinstance(text, dict)):
            assert set(names_in(text["en"])) == set(names_in(text["ko"])), text["en"]
            assert text["en"].count("\n\n") == text["ko"].count("\n\n"), text["en"]
    assert stage_summaries("ko").keys() == {*STAGES, "label"}
    assert GLOSSARY.with_english("픽셀과 앵커는 앵커다") == "픽셀과 앵커(anchor)는 앵커다"


def test_the_toys_give_the_worked_examples(qtbot):
    between = TOYS["interpolation"]().facts()
    assert (between["x"], between["y"], between["weights"]) == (6.5, 5.8, "0.1, 0.1, 0.4, 0.4")
    curve = TOYS["ap"]().facts()
    assert (curve["points"], curve["ap"]) == ("(0.33, 1.00), (0.67, 1.00), (0.67, 0.67)", pytest.approx(2 / 3))
    anchors = TOYS["anchors"]()
    operate(anchors.count, 9)
    assert (anchors.facts()["scores"], anchors.facts()["offsets"]) == (2 * 9 * 5 * 6, 4 * 9 * 5 * 6)
    offsets = TOYS["regression"]().facts()
    assert [offsets[name] for name in ("tx", "ty", "tw", "th")] == pytest.approx([0.75, 0.5, np.log(2), -np.log(2)])
    assert TOYS["centerness"]().facts()["centerness"] == 0.5 and TOYS["distribution"]().facts()["mean"] == 5
    assert TOYS["focal"]().facts()["easy"] == pytest.approx(-10_000 * np.log(0.99))

    five, pool, align = TOYS["nms"](), TOYS["roi-pool"](), TOYS["roi-align"]()
    kept = ops.nms(torch.tensor(five.boxes), torch.tensor(five.SCORES).double(), 0.5)
    assert five.facts()["kept"] == ", ".join(five.NAMES[row] for row in kept) == "A, C, D"
    values, region = torch.tensor(maps._VALUES)[None, None], [torch.tensor(pool.region)[None]]
    assert pool.facts()["last"] == ops.roi_pool(values, region, 2)[0, 0, 1, 1]
    assert align.facts()["first"] == pytest.approx(
        ops.roi_align(values, region, 2, sampling_ratio=2)[0, 0, 0, 0].item()
    )


@pytest.mark.parametrize("name", TOYS)
def test_a_toy_can_be_dragged_anywhere(qtbot, name):
    toy, generator = TOYS[name](), np.random.default_rng(0)
    toy.reach = 0.1
    for _ in range(40):
        handles = [*toy.points, *toy.boxes[:, :2], *toy.boxes[:, 2:], generator.random(2) * toy.size]
        start = handles[generator.integers(len(handles))].copy()
        toy.grab(start, False)
        toy.drag(start, generator.uniform(-2, 1.2 * np.array(toy.size)), True)
        assert all(np.isfinite(value) for value in toy.facts().values() if not isinstance(value, str))
        assert not re.search(r"\b(nan|inf)\b", " ".join(toy.formula().lines))


def test_a_toy_holds_still_while_its_question_is_open(qtbot):
    toy = TOYS["iou"]()
    toy.reach, before = 0.1, toy.facts()
    for toy.is_veiled in (True, False):
        toy.grab(start := toy.boxes[1, 2:].copy(), False)
        toy.drag(start, start + 1, True)
        assert (toy.facts() == before) == toy.is_veiled


def test_a_new_student_is_led_in_and_comes_back_where_they_left(launch, tmp_path):
    user = launch(model=None, remember=True)
    window, teacher, panel = user.window, user.window.teacher, user.window.teacher.panel
    user.enter("NMS IoU", 0.3)
    width = window.width()
    window.banner.buttons[0].click()
    user.settle()
    panel.list.linkActivated.emit("iou")
    user.settle()
    found = user.workspace.replay.detections
    cat = found.labels.tolist().index(user.workspace.model.class_names.index("cat"))
    user.workspace.select_source(int(found.sources[cat]), int(found.labels[cat]))
    user.settle()
    assert "“cat”" in panel.text.text() and user.workspace.settings.nms_iou == 0.5

    user.command("Next photo")
    assert "= ?" in teacher.toys.formula.formula.lines[0]
    user.command("Next photo")
    assert "8 / 24 = 0.33" in panel.why.text()
    user.command("Next photo")
    box = torch.tensor(found.boxes[[cat]])
    assert f"{ops.box_iou(box, box + 30).item():.3f}" in (why := teacher.told.question.why)
    user.drop(SAMPLES / "photographer.jpg", nothing(tmp_path))
    assert teacher.number == 2 and teacher.told.question.why != why

    user.go("anchors")
    assert not panel.isVisible() and window.explorer.sidebar.isVisible()
    window.banner.buttons[0].click()
    user.settle()
    assert panel.isVisible() and window.page is teacher.figure
    panel.leave.click()
    user.settle()
    assert (user.workspace.settings.nms_iou, window.width()) == (0.3, width)
    window.close()

    again = launch(SAMPLES / "cat.jpg", model=None, remember=True)
    assert again.window.preferences.tour_seen
    again.window.teacher.start(course()["iou"])
    assert again.window.teacher.number == 2


def test_a_clicker_steps_through_slides_and_on_to_the_next_lesson(launch, tmp_path):
    user = launch(SAMPLES / "cat.jpg", model=None)
    window, teacher = user.window, user.window.teacher
    teacher.start(course()["nms"], 4)
    window.present(True, full_screen=False)
    user.settle()
    slide, seen = window.presenter.slide, []
    for _ in range(4):
        seen.append((slide.title.text(), slide.caption.text.split()[0], slide.isAncestorOf(teacher.panel.options)))
        QTest.keyClick(window, Qt.Key.Key_PageDown)
        user.settle()
    assert seen == [
        ("The limit is a compromise", "You", True),
        ("The limit is a compromise", "The", True),
        ("A softer way", "In", False),
        ("Two ways to be wrong", "Lower", True),
    ]
    window.present(False)
    user.settle()
    assert teacher.panel.isAncestorOf(window.thresholds.confidence) and window.preferences.lessons_done == ["nms"]
    window.keeper.save(saved := tmp_path / "a.detviz")
    user.settle()
    teacher.go(1)
    user.drop(saved)
    assert (teacher.lesson, window.page, user.workspace.confidence) == (None, window.explorer, 0.1)
    assert window.thresholds.isAncestorOf(window.thresholds.confidence)


def test_terms_explain_themselves_and_a_missing_font_is_named(launch, monkeypatch):
    user = launch(SAMPLES / "cat.jpg", model=None)
    user.go("anchors")
    monkeypatch.setattr(QFontDatabase, "families", lambda *_: [])
    user.command("In Korean")
    about = user.window.explorer.about
    assert "앵커(anchor)" in about.text() and "fonts-nanum" in user.workspace.notices[0]
    about.setText("anchors")
    place = QPoint(12, about.height() // 2)
    QApplication.sendEvent(about, QHelpEvent(QEvent.Type.ToolTip, place, about.mapToGlobal(place)))
    assert "앵커 (anchor)" in QToolTip.text()
    QToolTip.hideText()


def test_the_manuals_lesson_plays_when_dropped_and_its_facts_are_all_listed(launch, tmp_path):
    page = (DOCS / "lessons.md").read_text("utf-8")
    assert [name for name in (*FACTS, *TOYS, *course()) if f"`{name}`" not in page] == []
    text = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].replace("NMS leaves", "<img src=x> NMS leaves")
    (tmp_path / "mine.toml").write_text(text, "utf-8-sig", newline="\r\n")
    user = launch(SAMPLES / "cat.jpg", model=None)
    user.drop(tmp_path / "mine.toml")
    assert user.workspace.model.title == "RetinaNet"
    assert "&lt;img src=x&gt;" in (shown := user.window.teacher.panel.text.text()) and "“cat”" in shown


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('text = "{object.colour}"', "no fact called object.colour"),
        ('txet = "a"', "txet"),
        ('boxes = { A = "shown" }', "neither a box nor a point"),
        ('toy = "iuo"', "The toys are iou"),
        ('toy = "iou"\ntext = "{toy.x}"', "That toy has a, b"),
        ('ask = { text = "a", options = ["a", "b"], answer = 3, why = "c" }', "from 1 to 2"),
        ('ask = { text = "a", options = ["a", "b", "c"], answer = "shown", why = "c" }', "2 rising limits"),
        ("text = ", "line 5"),
    ],
)
def test_a_bad_lesson_names_its_fault(qtbot, tmp_path, line, cause):
    (tmp_path / "a.toml").write_text(f'detviz_lesson = 1\ntitle = "A"\n[[steps]]\ntitle = "B"\n{line}\n')
    with pytest.raises(InputError, match=rf"a\.toml: .*{cause}"):
        check_toys(read_lesson(tmp_path / "a.toml"))


def test_numbers_are_printed_truthfully_and_nothing_is_evaluated():
    facts = {"one": 1, "many": 2500, "most": 0.9996, "none": 0.0, "small": -0.001}.get
    text = "{one:box/boxes} {many:box/boxes} {most:%} {none:%} {small} {one.__class__!r}"
    assert filled(text, facts) == "1 box 2,500 boxes 99.96% 0% 0.00 {one.__class__!r}"


def test_the_commands_work_together(qtbot, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("detviz.process.tune_for_window", lambda: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    listed = json.loads(run("lessons", "--json", "--lang", "ko")[1])
    assert [each["name"] for each in listed] == NAMES and listed[0] == {
        "name": "iou",
        "title": "상자와 IoU",
        "steps": 6,
    }
    assert run(SAMPLES / "cat.jpg", "--lesson", "iou:6", "--lang", "ko", "--screenshot", tmp_path / "a.png")[0] == 0
    assert Image.open(tmp_path / "a.png").size == (1280, 720)
    assert "steps 1 to 6" in run("--lesson", "iou:7")[2] and "no such lesson" in run("--lesson", "uoi")[2]
    assert "no such language" in run("lessons", "--lang", "fr")[2]
