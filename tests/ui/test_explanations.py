"""Misses, remedies, lineage and the Causes page, through the real window."""

import json
import shutil

import numpy as np
import pytest
from label_scene import write_scene
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest

from detviz.explain.causes import Cause
from detviz.ops.boxes import iou
from detviz.paths import RESOURCES

SAMPLES = RESOURCES / "samples"
LEFT = Qt.MouseButton.LeftButton


def click_link(user, target):
    inspector = user.window.explorer.inspector
    size = inspector.viewport().size()
    spots = (QPoint(x, y) for y in range(2, size.height(), 6) for x in range(2, size.width(), 8))
    QTest.mouseClick(
        inspector.viewport(), LEFT, pos=next(at for at in spots if inspector.anchorAt(at) == f"go:{target}")
    )
    user.settle()


def click_slot(user, widget, index):
    QTest.mouseClick(widget, LEFT, pos=widget.slots()[index].center().toPoint())
    user.settle()


def click_a_miss(user):
    """On its tag."""
    user.canvas.repaint()
    place = next(place for place, text in user.canvas.captions.placed if text.startswith("missed "))
    user.click(user.canvas.to_photo(place.center()))
    return user.workspace.selection.truth


def totals(workspace):
    matches = workspace.metrics.matches
    return np.array([matches.false_alarms(workspace.confidence).sum(), matches.found(workspace.confidence).sum()])


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("confidence", 1.0, "Under the confidence"),
        ("max_detections", 1, "Cut by the detection limit"),
        ("max_proposals", 1, ""),
    ],
)
def test_one_click_explains_a_miss_and_one_more_mends_it_at_the_price_shown(launch, setting, value, words):
    user = launch()
    workspace = user.workspace
    workspace.set_confidence(value) if setting == "confidence" else workspace.change(**{setting: value})
    user.settle()
    truth = click_a_miss(user)
    assert workspace.matched.missed(workspace.confidence)[truth]
    assert words in user.inspector
    explainer = user.view.explainer
    index = [remedy.setting for remedy in explainer.remedies].index(setting)
    price, before = explainer.pricing.prices[explainer.remedies[index]], totals(workspace)
    assert f"{price.false_alarms} new false alarm" in user.inspector
    assert "in 4 photos" in user.inspector

    click_link(user, f"apply/{index}")
    assert not workspace.matched.missed(workspace.confidence)[truth]
    assert explainer.finding.explanation.cause is Cause.FOUND
    assert (totals(workspace) - before).tolist() == [price.false_alarms, price.hits]


@pytest.mark.parametrize("model", ["faster-rcnn", "fcos"])
def test_each_line_opens_its_stage_on_its_candidate_and_the_miss_is_there_on_return(launch, model):
    user = launch(SAMPLES / "cat.jpg", labels=SAMPLES / "labels.json", model=model)
    user.enter("Confidence", 1)
    truth, view = click_a_miss(user), user.view
    lines = view.trail.lines
    assert [line.title for line in lines if line.lost] == ["Confidence"]
    for index, line in enumerate(lines):
        click_slot(user, view.trail, index)
        assert user.window.explorer.stage == line.stage
        assert line.source in (None, user.workspace.selection.source)
        user.go("detections")
        assert (user.workspace.selection.truth, view.trail.lines) == (truth, lines)
    assert not user.workspace.notices


def test_a_box_dragged_on_an_unlabelled_photo_is_explained_as_the_likeliest_class_or_a_chosen_one(launch, tmp_path):
    user = launch(shutil.copy(SAMPLES / "cat.jpg", tmp_path / "cat.jpg"))
    found = user.workspace.replay.detections
    box = np.clip(found.boxes[0], 8, np.tile(user.workspace.photo.size, 2) - 8)
    user.drag(box[:2], box[2:])
    assert iou(user.workspace.selection.drawn, box) > 0.95
    assert f"Found as cat at {found.scores[0]:.2f}" in user.inspector
    combo = user.view.drawn_class.combo
    assert (combo.isVisible(), combo.currentText()) == (True, "cat")

    user.workspace.set_confidence(float(found.scores[0]) - 0.01)
    combo.activated.emit(combo.findText("train"))
    user.settle()
    assert "Given the wrong class" in user.inspector
    assert "not as train" in user.inspector


def test_a_click_on_a_detection_draws_and_lists_its_lineage(launch):
    user = launch()
    replay = user.workspace.replay
    assert "its anchor" not in user.legend()
    click_slot(user, user.view.bars, 0)
    assert {"its anchor", "its proposal", "suppressed by it"} <= user.legend()
    assert f"It suppressed {len(replay.nms.victims(0))} boxes" in user.inspector
    cell = replay.trace.dense.grid.cell(int(replay.detections.sources[0]))
    assert user.view.trail.lines[0].text.endswith(f"cell ({cell.column}, {cell.row})")
    click_slot(user, user.view.trail, [line.title for line in user.view.trail.lines].index("RoI"))
    assert (user.window.explorer.stage, user.workspace.selection.source) == ("roi", replay.detections.sources[0])


def test_switching_detector_while_a_remedy_is_priced_leaves_nothing_of_the_old_one(launch, detector_named):
    user = launch()
    user.workspace.change(max_proposals=2)
    user.workspace.set_confidence(1)
    user.settle()
    click_a_miss(user)
    user.workspace.set_confidence(0.2)
    user.window.flush()
    user.window.model_button.choose(detector_named("fcos"))
    user.settle()
    assert user.view.trail.lines[1].title == "Points"
    assert not user.workspace.notices


def test_a_detections_file_is_explained_from_its_final_boxes(launch, tmp_path):
    labels = json.loads((SAMPLES / "labels.json").read_text())
    weak = [{**each, "score": 0.3} for each in labels["annotations"][1:]]
    (tmp_path / "found.json").write_text(json.dumps(weak))
    user = launch(SAMPLES, detections=tmp_path / "found.json", model=None)
    page = user.go("causes")
    counts = {bar.name: bar.value for bar in page.misses.causes.bars if bar.value}
    assert counts == {"No box in the file covers it": 1, "Under the confidence": len(weak)}
    gallery = page.misses.objects.gallery
    QTest.mouseClick(gallery.viewport(), LEFT, pos=QPoint(40, 40))
    user.settle()
    assert "Lower the confidence from 0.50 to 0.29" in user.inspector
    assert f"0 new false alarms, {len(weak)} more hits" in user.inspector


def test_the_causes_page_follows_the_thresholds_and_opens_each_miss(launch):
    user = launch()
    workspace, page = user.workspace, user.go("causes")
    seen = set()
    for name, value in (("Confidence", 1), ("Confidence", 0.3), ("Match IoU", 0.95), ("NMS IoU", 0.05)):
        user.enter(name, value)
        matches = workspace.metrics.matches
        counts = tuple(bar.value for bar in page.misses.causes.bars)
        assert sum(counts) == matches.missed(workspace.confidence).sum()
        recall = {bar.name: bar.value for bar in page.misses.recall.bars}
        assert list(recall) == ["Anchors", "Proposals", "Scored", "After NMS", "Final"]
        assert recall["Final"] == matches.found(workspace.confidence).mean()
        seen.add(counts)
    assert len(seen) >= 3

    index = int(np.flatnonzero(counts)[0])
    click_slot(user, page.misses.causes, index)
    gallery = page.misses.objects.gallery
    assert gallery.crops.count == counts[index]
    QTest.mouseClick(gallery.viewport(), LEFT, pos=QPoint(40, 40))
    user.settle()
    assert user.view.explainer.finding.explanation.title == page.misses.causes.bars[index].name


def test_anchors_can_be_typed_fitted_and_copied(launch, detector_named):
    user = launch()
    page = user.go("causes")
    page.bar.setCurrentIndex(1)
    user.settle()
    tab, detections = page.anchors, user.workspace.metrics
    own = tab.trial.value
    assert tab.sizes.text() == "32, 45; 64, 91; 128, 181; 256, 362"
    assert "geometry only" in tab.words.toPlainText()
    coverage = page.breakdown.value.coverage
    np.testing.assert_allclose(tab.own.best_ious(coverage.input_boxes, coverage.grids), own.own_ious, atol=1e-4)

    QTest.mouseClick(tab.fit, LEFT)
    user.settle()
    assert tab.trial.value.ious.mean() > own.own_ious.mean()
    tab.sizes.clear()
    QTest.keyClicks(tab.sizes, "4; 5; 6")
    user.settle()
    assert "give 4 groups" in tab.words.toPlainText()
    QTest.keyClicks(tab.sizes, "; 7")
    user.settle()
    assert tab.objects.gallery.crops.count == len(own.rows)
    QTest.mouseClick(tab.copy, LEFT)
    assert (
        QGuiApplication.clipboard().text().startswith("AnchorGenerator(sizes=((4,), (5,), (6,), (7,)), aspect_ratios=")
    )
    assert user.workspace.metrics is detections

    user.window.model_button.choose(detector_named("fcos"))
    user.settle()
    assert "FCOS has no anchors" in page.empty.text()
    assert page.empty.isVisible()


def test_a_detector_without_any_labelled_class_says_what_to_do(launch, tmp_path):
    photos, labels, _ = write_scene(tmp_path)
    labels.write_text(labels.read_text().replace('"cat"', '"pawn"').replace('"dog"', '"rook"'))
    user = launch(photos)
    (notice,) = user.workspace.notices
    assert "none of the labelled classes (pawn, rook)" in notice
    for place in "causes", "dataset":
        page = user.go(place)
        assert page.empty.isVisible() and page.empty.text() == notice
    page.show_tab("Mapping")
    user.settle()
    page.tab.corrections.send("bottle", "pawn")
    user.settle()
    assert not user.workspace.notices and user.workspace.metrics.curves.overall.objects == 2
    assert user.window.minimumSizeHint().height() < 620  # which leaves room for notices on a 720-pixel screen
