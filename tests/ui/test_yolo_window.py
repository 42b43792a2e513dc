"""A YOLO and ONNX graphs, dropped on the window."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from seeded_graphs import box_graph
from seeded_yolos import PHOTOS, checkpoint

from detviz.detectors.assumptions import path_beside
from detviz.ops.boxes import centres
from detviz.ui.shell.model_menu import ModelButton

OBJECT = [200, 80, 260, 190]


@pytest.fixture
def user(launch, tmp_path):
    (folder := tmp_path / "data").mkdir()
    Image.fromarray(PHOTOS["wide"]).save(folder / "wide.png")
    labels = {
        "images": [{"id": 1, "file_name": "wide.png"}],
        "categories": [{"id": 1, "name": "bee"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": OBJECT}],
    }
    (folder / "labels.json").write_text(json.dumps(labels))
    user = launch(folder, model="fcos")
    yield user
    assert not [failure for failure in user.window.failures if "TensorRT" not in failure]


def dialog_of(user):
    user.command("Assumptions…")
    return user.window.findChild(ModelButton).dialog


def test_a_dropped_checkpoint_shows_its_sides_its_picks_and_both_heads(user, tmp_path):
    user.drop(path := tmp_path / shutil.copy(checkpoint("yolov10n"), tmp_path))
    view = user.go("points")
    point, dense = user.workspace.selection.source, user.workspace.replay.trace.dense
    means = view.extras["Sides"].charts.chances @ np.arange(16)
    np.testing.assert_allclose(means, dense.offsets[point], atol=1e-4)
    assert all(f"= {mean:.2f}" in user.inspector for mean in means)

    user.pick(view.mode, 2)
    labels = view.extras["Labels"].labels
    best = labels.contests[0].points[0]
    user.hover(dense.transform.to_photo(centres(dense.grid.input_boxes[best])))
    assert "positive for bee" in user.inspector and f"= {labels.target_scores[best]:.3f}" in user.inspector
    assert len(labels.positives) == 10

    user.pick(view.mode, 3)
    assert {"one-to-many", "one-to-one"} <= user.legend()
    other = view.extras["Heads"].replays["one-to-one"].detections
    dialog = dialog_of(user)
    dialog.choices["head"].setCurrentText("one-to-one")
    dialog.accept()
    user.settle()
    assert "nms" not in user.window.stages and json.loads(path_beside(path).read_text())["head"] == "one-to-one"
    np.testing.assert_allclose(user.workspace.replay.detections.boxes, other.boxes, atol=0.01)


def test_a_dropped_graph_is_asked_what_it_does_not_say(user, tmp_path):
    user.drop(tmp_path / shutil.copy(box_graph("queries"), tmp_path))
    assert "unnamed classes" in " ".join(user.workspace.notices)
    dialog = dialog_of(user)
    dialog.names.setPlainText("ant\nbee\ncat")
    assert dialog.count.text() == "3 names for 3 classes"
    dialog.choices["resize"].setCurrentText("stretch")
    dialog.accept()
    user.settle()
    assert user.workspace.model.class_names[1:] == ("ant", "bee", "cat") and not user.workspace.notices
    assert user.workspace.replay.trace.transform.offset == (0, 0)

    (tmp_path / "best.engine").touch()
    user.drop(tmp_path / "best.engine")
    assert "TensorRT" in " ".join(user.workspace.notices) and user.workspace.model.title == "model.onnx"
