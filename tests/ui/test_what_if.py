"""Altering a part of the photo."""

import json

import numpy as np
import pytest
from PIL import Image
from toy_detectors import ColourDetector

from detviz.ops.alteration import KINDS, Alteration, altered


@pytest.fixture
def user(launch, tmp_path):
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[64:80, 64:80, 0], pixels[192:208, 32:48, 1] = 255, 200
    Image.fromarray(pixels).save(tmp_path / "squares.png")
    labels = {
        "images": [{"id": 1, "file_name": "squares.png"}],
        "categories": [{"id": 1, "name": "red"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [56, 56, 32, 32]}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    user = launch(tmp_path, model=ColourDetector())
    user.command("What if…")
    return user


def test_a_covered_object_is_lost_on_the_photo_and_nowhere_else(user, tmp_path):
    workspace, bar, content = user.workspace, user.window.what_if, (tmp_path / "squares.png").read_bytes()
    user.drag((50, 50), (95, 95))
    assert bar.reading.text() == "red: 1.00 before, under 0.1 after"
    assert set(workspace.replay.detections.labels) == {1} and workspace.selection.label == 0
    workspace.change(score_floor=0.05)  # which has the dataset's figures worked out again
    user.window.exporter.save_detections(tmp_path / "found.json")
    user.settle()
    assert workspace.metrics.curves.mean_ap == 1
    assert len(json.loads((tmp_path / "found.json").read_text())["annotations"]) > len(workspace.replay.detections)
    assert (tmp_path / "squares.png").read_bytes() == content
    user.go("label")
    assert bar.isHidden() and 0 in workspace.replay.detections.labels and not workspace.photo.alterations


def test_the_score_follows_a_part_that_moves_and_one_that_darkens(user):
    bar = user.window.what_if
    user.pick(bar.kind, KINDS.index("move"))
    user.drag((48, 48), (96, 96))
    user.drag((72, 72), (168, 104))
    np.testing.assert_allclose(user.workspace.selected_box(), [152, 88, 184, 120])
    assert bar.reading.text() == "red: 1.00 before, 1.00 after"
    bar.undo.click()
    user.pick(bar.kind, KINDS.index("darken"))
    user.drag((48, 48), (96, 96))
    assert bar.reading.text() == f"red: 1.00 before, {1 / (1 + np.exp(5 - 20 * 77 / 255)):.2f} after"


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_changes_outside_a_part_wherever_it_lies(kind):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (40, 60, 3), np.uint8)
    for _ in range(40):
        corner = rng.uniform(-30, 70, 2)
        part = Alteration(
            kind, (*corner, *(corner + rng.uniform(1, 100, 2))), rng.random(), tuple(rng.uniform(-40, 40, 2))
        )
        rows, columns = np.nonzero((altered(pixels, [part]) != pixels).any(axis=2))
        inside = [
            (columns > x1 - 2) & (columns < x2 + 2) & (rows > y1 - 2) & (rows < y2 + 2)
            for x1, y1, x2, y2 in (part.box, part.place)
        ]
        assert np.logical_or(*inside).all()
