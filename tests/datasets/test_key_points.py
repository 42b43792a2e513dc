"""YOLO pose rows, which have as many numbers as a polygon or a detection."""

import numpy as np
import pytest
from PIL import Image

from detviz.datasets.load import load_detections, load_labels
from detviz.errors import InputError

RNG = np.random.default_rng(0)
CENTRES, SIZES = RNG.uniform(0.25, 0.75, (8, 1, 2)), RNG.uniform(0.1, 0.4, (8, 1, 2))
BOXES = 100 * np.hstack([CENTRES - SIZES / 2, CENTRES + SIZES / 2]).reshape(-1, 4)


def dataset(root, rows, yaml=""):
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True)
    Image.new("RGB", (100, 100)).save(root / "images" / "a.png")
    (root / "labels" / "a.txt").write_text("\n".join(" ".join(["0", *map(str, row)]) for row in rows))
    (root / "data.yaml").write_text(f"names: [person]\n{yaml}")
    return root


def poses(count, numbers):
    points = CENTRES + SIZES * np.random.default_rng(1).uniform(-0.3, 0.3, (8, count, 2))
    points = np.dstack([points, np.full((8, count, numbers - 2), 2)])
    return np.hstack([CENTRES[:, 0], SIZES[:, 0], points.reshape(8, -1)])


@pytest.mark.parametrize(("count", "numbers"), [(17, 3), (4, 3), (17, 2), (2, 2)])
def test_key_points_are_skipped_in_labels_and_in_detections(tmp_path, count, numbers):
    yaml, rows = f"kpt_shape: [{count}, {numbers}]", poses(count, numbers)
    labels = load_labels(dataset(tmp_path / "true", rows, yaml))
    found = dataset(tmp_path / "found", np.column_stack([rows, np.full(8, 0.7)]), yaml)
    results = load_detections(found / "labels", labels)
    for table in (labels, results):
        np.testing.assert_allclose(table.boxes, BOXES, atol=1e-3)
    assert set(results.scores) == {0.7}


@pytest.mark.parametrize(("yaml", "cause"), [("", "look like boxes with key points"), ("kpt_shape: 17", "must give")])
def test_key_points_that_are_not_declared_are_refused(tmp_path, yaml, cause):
    with pytest.raises(InputError, match=cause):
        load_labels(dataset(tmp_path, poses(17, 2), yaml))


@pytest.mark.parametrize("scale", [0.1, 1])
def test_polygons_of_one_length_are_not_taken_for_poses(tmp_path, scale):
    turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    rows = (0.5 + scale * SIZES / 2 * np.column_stack([np.cos(turns), np.sin(turns)])).reshape(8, -1)
    boxes = load_labels(dataset(tmp_path, rows)).boxes
    np.testing.assert_allclose(boxes[:, 2:] - boxes[:, :2], 100 * scale * SIZES[:, 0])
