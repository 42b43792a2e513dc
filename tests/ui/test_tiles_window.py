"""From a miss to tiles, through their stages, and back."""

import json

import msgspec
import numpy as np
import pytest
from PIL import Image
from toy_detectors import bright_boxes

from detviz.detectors.function import FunctionDetector
from detviz.ui.widgets.controls import Menu
from detviz.workspace.tuning import DetectorTuning, Tuning

SMALL, LONG = [100, 100, 125, 125], [300, 400, 1100, 430]


@pytest.fixture
def user(launch, tmp_path):
    pixels = np.zeros((700, 1200, 3), np.uint8)
    for level, (x1, y1, x2, y2) in ((250, SMALL), (200, LONG)):
        pixels[y1:y2, x1:x2] = level
    Image.fromarray(pixels).save(tmp_path / "a.png")
    boxes = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in (SMALL, LONG)]
    labels = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "patch"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    user = launch(tmp_path, model=FunctionDetector(bright_boxes, ["patch"]))
    yield user
    assert not user.workspace.notices and not user.window.failures


def test_a_small_miss_is_remedied_by_tiles_whose_merge_plays(user):
    workspace = user.workspace
    for stage in user.window.stages:  # with no box at all
        user.go(stage)
    workspace.change(nms_iou=0.4)
    user.view.activate("object/0")
    user.settle()
    assert "Run it on tiles of 640 px" in user.inspector and "2 more hits in 1 photo" in user.inspector
    user.view.activate("apply/0")
    user.settle()
    assert workspace.replay.detections.boxes.tolist() == [SMALL, LONG]
    assert workspace.metrics.curves.mean_ap == pytest.approx(1) and workspace.settings.nms_iou == 0.4
    assert user.window.strip.chips["input"].count == "6 tiles"

    view = user.go("input")
    user.click((1190, 690))
    assert view.caption() == "Tile 6 gives 1 box, 1 of them cut by an edge"
    view.bars.picked.emit(0)
    view = user.go("merge")
    assert "from tile 6 is cut by its tile's edge, and completed from tile" in view.caption()
    assert "800×30 at (300, 400)" in user.inspector
    user.enter("Score floor", 0.9)
    assert view.player.last == 0 and len(workspace.replay.detections) == 1

    workspace.reset()
    user.settle()
    assert workspace.model.tile is None and "merge" not in user.window.strip.chips


def test_the_menu_turns_tiles_on_and_off_and_the_setting_is_kept(user):
    for index, tile in ((1, 320), (0, None)):
        user.go("input")
        (menu,) = [each for each in user.window.findChildren(Menu) if each.name == "Tiles" and each.isVisible()]
        menu.combo.activated.emit(index)
        user.settle()
        assert user.workspace.tuning.detector.tile == user.workspace.trace.model.tile == tile
        assert user.window.explorer.stage == "input"


def test_tiles_come_back_with_their_data_and_may_be_asked_for_from_python(launch, user, tmp_path):
    stored = msgspec.json.encode(Tuning(DetectorTuning(settings={"nms": "soft"}, tile=480)))
    user.workspace.tune(msgspec.json.decode(stored, type=Tuning))
    user.settle()
    assert (user.workspace.trace.model.tile, user.workspace.replay.settings.nms) == (480, "soft")
    assert msgspec.json.encode(user.workspace.tuning) == stored

    other = launch(tmp_path, model=FunctionDetector(bright_boxes, ["patch"]).tiled(640))
    assert len(other.workspace.replay.detections) == 2
    other.workspace.set_tile(None)
    other.settle()
    assert not len(other.workspace.replay.detections)
