"""Faster R-CNN's stages, through the real window with the bundled detector."""

import json
import shutil

import numpy as np
import pytest
import torch
from looking import cut_off
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from torchvision import ops

from detviz.ops.boxes import centres, clip, iou
from detviz.ui.shell.intake import SAMPLES
from detviz.ui.stages.anchors.cells import anchors_of_cell


@pytest.fixture
def user(launch):
    return launch()


def test_the_first_launch_shows_hits_and_a_curve(user):
    assert "hit" in user.legend()
    assert any(tag.startswith("person") for tag in user.tags())
    assert user.workspace.metrics.curves.mean_ap > 0.5
    assert "on 4 photos" in user.window.explorer.curve.title.text()


@pytest.mark.parametrize("model", ["faster-rcnn", "retinanet", "fcos", "fast-rcnn"])
def test_every_stage_draws_and_describes_the_selection_with_tags_that_keep_apart(launch, model):
    user = launch(SAMPLES / "cat.jpg", model=model)
    selection = user.workspace.selection
    for stage in user.window.stages:
        view = user.go(stage)
        user.hover((200, 150))
        assert view.about, stage
        assert user.inspector, stage
        assert not cut_off(user.window), stage
        assert user.legend() or user.canvas.captions.colour_bar, stage
        places = [place for place, _ in user.canvas.captions.placed]
        assert not any(a.intersects(b) for index, a in enumerate(places) for b in places[:index]), stage
        assert user.workspace.selection is selection


def test_dragging_thresholds_redraws_before_the_release_without_the_backbone(user):
    workspace, trace, curve = user.workspace, user.workspace.replay.trace, user.window.explorer.curve
    mean_ap = workspace.metrics.curves.mean_ap
    seen = [(len(user.tags()), curve.reading.text()) for _ in user.slide("Confidence", 0.02, 0.999)]
    assert seen[0][0] > seen[1][0] or "miss" in user.legend()
    assert seen[0][1] != seen[1][1]
    assert workspace.metrics.curves.mean_ap == mean_ap

    counts = [(len(workspace.replay.detections), len(curve.plot.curve)) for _ in user.slide("NMS IoU", 0.1, 0.95)]
    assert counts[0][0] < counts[1][0]
    assert counts[0][1] < counts[1][1]
    assert user.window.strip.chips["nms"].count == str(counts[1][0])

    scores = [workspace.metrics.curves.mean_ap for _ in user.slide("Match IoU", 0.2, 1)]
    assert scores[0] > scores[1]
    assert workspace.replay.trace is trace


def test_the_curve_counts_what_each_photo_shows(user):
    user.enter("NMS IoU", 0.8)
    user.enter("Confidence", 0.2)
    for index, entry in enumerate(user.workspace.dataset.photos):
        user.workspace.go_to(index)
        user.settle()
        hits, false_alarms, misses = user.workspace.metrics.tally(entry.path, 0.2)
        user.workspace.select_drawn(np.array([0, 0, 5, 5.0]))
        matched = user.workspace.matched
        outcomes = matched.outcome[: matched.shown(0.2)]
        assert (hits, false_alarms, misses) == ((outcomes == 1).sum(), (outcomes == 0).sum(), matched.missed(0.2).sum())


def test_the_reset_button_returns_to_the_models_default(user):
    user.enter("NMS IoU", 0.2)
    QTest.mouseClick(user.slider("NMS IoU").reset, Qt.MouseButton.LeftButton)
    assert user.workspace.settings == user.workspace.model.defaults


def test_input_size_runs_the_network_again_and_keeps_the_object(user):
    user.go("input")
    box = user.workspace.selected_box()
    user.enter("Input size", 264)
    assert user.workspace.replay.trace.transform.resized == (384, 256)
    assert "384×256" in user.inspector
    assert iou(user.workspace.selected_box(), box) >= 0.5


def test_features_are_the_backbones_stages_and_their_fields_grow(user):
    view, trace = user.go("features"), user.workspace.replay.trace
    assert [level.name for level in view.maps] == ["C1", "C2", "C3", "C4", "C5"]
    user.click(trace.transform.to_photo(np.array([10.2, 19.8]) * 8))
    channel = view.maps[2].features[:, 20, 10].argmax()
    assert user.canvas.repaint() or user.canvas.captions.colour_bar[0] == f"channel {channel}"
    user.pick(view.mode, 1)
    view.player.go(1)
    user.settle()
    assert r"7 + (3 - 1) \cdot 2 = 11" in user.formula
    assert "11×11 px" in user.tags()


def test_scores_follow_the_region_through_the_head_and_give_torchvisions_targets(user, detector_named):
    view, replay, heads = user.go("scores"), user.workspace.replay, detector_named("faster-rcnn").network.roi_heads
    assert {"RoIAlign", "128×7×7", "Softmax", f"{replay.detections.scores[0]:.3f}"} < set(view.large.texts)
    assert user.formula.endswith(f"= {replay.detections.scores[0]:.3f}")
    _, vector = replay.trace.region_head.outputs.head.activations(view.outputs.reference)
    np.testing.assert_allclose(
        heads.box_predictor(torch.tensor(vector.values)[None])[0][0], view.outputs.raw, atol=1e-3
    )

    user.pick(view.mode, 2)
    view.rough.click()
    user.settle()
    assert 0.45 < iou(*view.pair) < 0.65
    user.drag(centres(view.pair[0]), centres(view.pair[0]) + 9)
    before, true = (torch.tensor(replay.trace.transform.to_input(box))[None] for box in view.pair)
    wanted = heads.box_coder.encode_single(true, before)[0] / torch.tensor(heads.box_coder.weights)
    printed = [float(line.rpartition("= ")[2]) for line in user.window.explorer.formula.lines]
    assert printed == pytest.approx(wanted.tolist(), abs=0.0051)


def test_anchors_build_up_from_one_and_their_labels_are_torchvisions(user, detector_named):
    trace, rpn = user.workspace.replay.trace, detector_named("faster-rcnn").network.rpn
    grid = trace.dense.grid
    user.workspace.select_source(len(grid) - 1)  # in a corner of the coarsest level, and mostly off the photo
    view = user.go("anchors")
    shown = trace.transform.to_photo(grid.input_boxes[anchors_of_cell(grid, view.anchor)])
    assert np.abs(clip(shown, trace.transform.photo) - shown).max() < 0.04 * max(trace.transform.photo)

    user.pick(view.level, 1)
    user.click(trace.transform.to_photo(np.array([4.6, 7.4]) * 16))
    anchor = user.workspace.selection.source
    assert grid.cell(anchor)[:3] == (1, 7, 5)
    assert centres(grid.input_boxes[anchor]).tolist() == centres(grid.cell_box(anchor)).tolist() == [80, 112]
    user.pick(view.player, 1)
    assert r"2 \times 3 = 6" in user.formula
    user.pick(view.player, 3)
    with torch.no_grad():
        (scores,), (offsets,) = rpn.head([torch.tensor(trace.levels[1].features)[None]])
    assert {"×".join(map(str, each.shape[1:])) for each in (scores, offsets)} | {"3×3 conv"} < set(view.head.texts)

    user.pick(view.player, 4)
    objects = torch.tensor(trace.transform.to_input(user.workspace.objects.boxes))
    quality = ops.box_iou(objects, torch.tensor(grid.input_boxes))
    matches = rpn.proposal_matcher(quality).numpy()
    np.testing.assert_array_equal(view.labels.assignment, matches)
    user.view.hover(None)
    assert {tag.partition(":")[0] for tag in user.tags()} == {"positive", "ignored", "negative"}
    user.enter("Positive from", 0.4)
    assert f"{((matches == -2) & (quality.amax(0).numpy() < 0.4)).sum():,}" in view.chart.texts


def test_an_anchor_that_is_no_proposal_is_scored_on_request(user):
    user.go("anchors")
    user.workspace.select_source(0)
    user.go("scores")
    assert "not among the proposals" in user.inspector
    assert "background" in [bar.name for bar in user.view.bars.bars[:1]]


def test_rpn_sliders_change_the_proposals_and_the_head_catches_up(user):
    user.go("proposals")
    user.enter("Proposals kept", 5)
    assert user.window.strip.chips["proposals"].count == "5"
    user.enter("Top-k per level", 900)
    user.enter("Proposals kept", 600)
    replay = user.workspace.replay
    assert replay.complete
    assert len(replay.proposals.kept) == 600
    assert "cover 5 of" in user.view.recall_title.text()
    assert "its anchor" in user.legend()


def test_the_roi_view_shows_torchvisions_values_for_a_dragged_box(user):
    view, trace = user.go("roi"), user.workspace.replay.trace
    assert view.cut.bins == 2 and max(np.diff(np.reshape(view.cut.window, (2, 2)), axis=0)[0]) <= 9
    assert not view.is_models_cut("align")
    user.pick(view.setting, 1)
    user.drag((100, 100), (220, 260), shift=True)
    assert view.title_of("align") == "RoIAlign · what this model does"
    box = user.workspace.selection.drawn
    np.testing.assert_allclose(box, [100, 100, 220, 260], atol=0.1)
    features = torch.tensor(trace.levels[0].features)[None, [int(view.channel.value)]]
    rois = [torch.tensor(trace.transform.to_input(box))[None]]
    np.testing.assert_allclose(view.cut.aligned.output, ops.roi_align(features, rois, 7, 1 / 8, 2)[0, 0], atol=1e-4)
    np.testing.assert_allclose(view.cut.pooled.output, ops.roi_pool(features, rois, 7, 1 / 8)[0, 0])
    user.pick(view.bins, 0)
    assert view.title_of("align") == "RoIAlign"
    user.click(view.cut.sample_points()[3, 1])
    assert view.sample == (3, 1)
    user.pick(view.player, 4)
    printed, result = user.formula.split("v = ")[1].replace(r"\cdot", "*").split(" = ")
    assert f"{eval(printed):.1f}" == result == f"{view.cut.aligned.samples[3, 1]:.1f}"


def test_the_nms_player_keeps_what_the_model_keeps(user, qtbot):
    view, replay = user.go("nms"), user.workspace.replay
    QTest.mouseClick(view.one_group, Qt.MouseButton.LeftButton)
    QTest.mouseClick(view.player.buttons["First step"], Qt.MouseButton.LeftButton)
    user.settle()
    assert len(view.step.waiting) == len(replay.nms.candidates)
    kept, dropped = [], 0
    for _ in range(view.player.last):
        QTest.mouseClick(view.player.buttons["Step on"], Qt.MouseButton.LeftButton)
        user.settle()
        kept.append(view.step.kept)
        dropped += len(view.step.victims)
        assert view.queue.rows()[0] == view.step.kept and set(view.step.victims[:2]) <= set(view.queue.rows())
    np.testing.assert_array_equal(replay.nms.candidates.boxes[kept], replay.detections.boxes)
    assert len(kept) + dropped == len(replay.nms.candidates)
    assert not len(view.step.waiting)

    view.player.timer.setInterval(1)
    QTest.mouseClick(view.player.buttons["Play or pause"], Qt.MouseButton.LeftButton)
    assert view.player.step == 0
    qtbot.waitUntil(lambda: not view.player.timer.isActive())
    assert view.player.step == view.player.last
    user.pick(view.which, 1)
    assert view.player.last == len(replay.proposals.survivors)
    assert replay.proposals.candidates.sources[view.step.kept] == user.workspace.selection.source


def test_two_boxes_of_ones_own_give_their_iou(user):
    user.drag((100, 100), (200, 200), shift=True)
    user.drag((150, 100), (250, 200), shift=True)
    assert r"\frac{5000}{10000 + 10000 - 5000} = 0.333" in user.formula
    assert {"5,000 px²", "15,000 px²"} < set(user.view.areas.texts)
    user.drag((240, 150), (190, 150))
    assert "B: IoU 1.00" in user.tags()


def test_a_crowd_is_tagged_on_hover_and_its_layers_switch_off(user):
    user.enter("NMS IoU", 1)
    user.enter("Confidence", 0.05)
    assert user.tags()[0] == "Hover or zoom in for tags" and len(user.tags()) <= 2
    matched = user.workspace.matched
    alarm = int(np.flatnonzero(matched.outcome == 0)[-1])
    user.hover(matched.found.boxes[alarm, :2])
    assert len(user.tags()) == 3
    user.view.layers.switches["false_alarms"].click()
    user.settle()
    assert "false alarm" not in user.legend()
    assert matched.name(0) in user.tags()


def test_misses_are_grouped_by_cause_and_a_tiny_one_is_zoomed_to(launch, tmp_path):
    shutil.copy(SAMPLES / "cat.jpg", tmp_path)
    specks = [{"image_id": 1, "category_id": 1, "bbox": [x, 20, 3, 3]} for x in (20, 60, 100)]
    labels = {"images": [{"id": 1, "file_name": "cat.jpg"}], "categories": [{"id": 1, "name": "bottle"}]}
    (tmp_path / "labels.json").write_text(json.dumps(labels | {"annotations": specks}))
    user = launch(tmp_path)
    assert "Too small after resizing: bottle ×3" in user.inspector
    user.view.activate("object/1")
    user.settle()
    np.testing.assert_allclose(centres(user.canvas.camera.focus), [61.5, 21.5])
    assert "go:object/2" in user.window.explorer.inspector.toHtml()
    user.click((50, 30))
    assert user.canvas.camera.focus is None


def test_switching_detector_keeps_the_photo_the_zoom_and_the_object(user, detector_named):
    found = user.workspace.replay.detections
    cat = int(np.flatnonzero(found.labels == user.workspace.model.class_names.index("cat"))[0])
    user.workspace.select_source(int(found.sources[cat]), int(found.labels[cat]))
    user.command("Zoom to the selection")
    user.go("anchors")
    focus, photo = user.canvas.camera.focus, user.workspace.photo
    user.window.model_button.choose(detector_named("fcos"))
    user.settle()
    assert user.window.explorer.stage == "points"
    assert user.workspace.photo is photo
    assert user.canvas.camera.focus is focus
    assert iou(user.workspace.selected_box(), found.boxes[cat]) >= 0.5


@pytest.mark.parametrize("model", ["faster-rcnn", "fcos"])
def test_a_view_is_redrawn_for_just_the_thresholds_that_it_shows(launch, monkeypatch, model):
    user, resting = launch(model=model), set()
    workspace, explorer = user.workspace, user.window.explorer
    for turn, stage in enumerate(user.window.stages):
        view, refreshed = user.go(stage), []
        monkeypatch.setattr(view, "refresh", lambda own=view.refresh, calls=refreshed: calls.append(own()))
        workspace.set_confidence((0.2, 0.6)[turn % 2])
        workspace.change(nms_iou=(0.8, 0.3)[turn % 2])
        user.settle()
        resting |= set() if refreshed else {stage}
        shown = user.canvas.grab().toImage(), user.inspector
        explorer.touch()
        user.settle()
        assert (user.canvas.grab().toImage(), user.inspector) == shown, stage
    assert resting >= {"input", "features", "pyramid", "anchors", "roi", "losses"} & set(user.window.stages)
    assert not resting & {"nms", "detections"}
