"""Tiles, with a function that finds exactly what it is shown."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy_detectors import ColourDetector, QueryDetector, bright_boxes

from detviz import InputError, load_detector
from detviz.cli.app import main
from detviz.datasets.images import read_image
from detviz.detectors.function import FunctionDetector
from detviz.ops.boxes import iou_matrix
from detviz.ops.tiles import windows
from detviz.paths import RESOURCES

PHOTO = RESOURCES / "samples" / "all-together.jpg"
BRIGHT = FunctionDetector(bright_boxes, ["patch"])


def painted(size, *boxes):
    pixels = np.zeros((*size[::-1], 3), np.uint8)
    for number, (x1, y1, x2, y2) in enumerate(boxes):
        pixels[y1:y2, x1:x2] = 250 - number
    return pixels


@given(st.integers(1, 900), st.integers(1, 900), st.integers(32, 700))
def test_tiles_cover_the_photo_and_overlap_by_a_fifth(width, height, tile):
    seen = windows((width, height), tile)
    assert seen[-1].tolist() == [0, 0, width, height]
    tiles = seen[: max(1, len(seen) - 1)]
    assert (tiles[:, 2:] - tiles[:, :2] == np.minimum(tile, (width, height))).all()
    for axis, length in enumerate((width, height)):
        starts = np.unique(tiles[:, axis])
        assert starts[0] == 0 and tiles[:, axis + 2].max() == length and (np.diff(starts) <= 0.8 * tile + 1).all()


@given(st.integers(0, 480), st.integers(0, 380), st.integers(12, 500), st.integers(12, 400))
def test_an_object_comes_out_once_and_whole_wherever_the_edges_fall(x, y, width, height):
    box = [x, y, min(500, x + width), min(400, y + height)]
    found = BRIGHT.trace(painted((500, 400), box), tile=128).replay().detections
    assert found.boxes.tolist() == [box]


def test_a_long_object_that_only_tiles_can_see_is_joined_across_them():
    pixels = painted((900, 200), [30, 50, 880, 60])
    assert not len(BRIGHT.trace(pixels).replay().detections)
    trace = BRIGHT.trace(pixels, tile=128)
    assert trace.replay().detections.boxes.tolist() == [[30, 50, 880, 60]]
    assert "completed from tile" in trace.tiling.ending(0)


def test_a_photo_that_fits_one_tile_gives_the_usual_detections_at_any_floor(detector_named):
    detector = detector_named("faster-rcnn")
    tiled, whole = detector.trace(PHOTO, tile=2000), detector.trace(PHOTO)
    for settings in ({}, {"score_floor": 0.002, "nms_iou": 0.8, "max_detections": 50}):
        found, expected = tiled.replay(**settings).detections, whole.replay(**settings).detections
        np.testing.assert_array_equal(found.boxes, expected.boxes)
        np.testing.assert_array_equal([found.scores, found.labels], [expected.scores, expected.labels])


def test_each_box_is_its_tiles_own():
    detector, pixels = ColourDetector(), read_image(PHOTO)
    trace = detector.trace(pixels, 128, tile=300)
    for number, (x1, y1, x2, y2) in enumerate(trace.tiling.windows):
        expected = detector.trace(pixels[y1:y2, x1:x2], 128).replay(score_floor=0.001).nms.candidates
        found = trace.listed.found[trace.tiling.passes == number]
        np.testing.assert_allclose(found.boxes - [x1, y1, x1, y1], expected.boxes, atol=1e-3)


def test_a_detector_without_nms_gets_it_in_tiles():
    found = QueryDetector().trace(PHOTO, tile=400).replay().detections
    assert (np.triu(iou_matrix(found.boxes, found.boxes) * (found.labels[:, None] == found.labels), 1) <= 0.5).all()


def test_progress_rises_and_bad_sizes_are_refused():
    shares = []
    BRIGHT.trace(painted((300, 300)), progress=shares.append, tile=128)
    assert shares == sorted(shares) and 0.8 < shares[-1] < 1
    for tile, words in ((0, "from 32 up"), (64.5, "whole number"), (32, "the limit is 10,000")):
        with pytest.raises(InputError, match=words):
            BRIGHT.trace(np.broadcast_to(np.uint8(0), (4000, 4000, 3)), tile=tile)


def test_the_commands_take_tiles_a_size_and_a_kind_of_nms(tmp_path, monkeypatch, capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return json.loads(out or "null")

    detector = ColourDetector()
    monkeypatch.setattr("detviz.detectors.loading.load_detector", lambda *_: detector)
    run("detect", PHOTO, "--out", out := tmp_path / "found.json", "--tile", 400, "--nms", "soft", "--input-size", 128)
    expected = detector.trace(PHOTO, 128, tile=400).replay(nms="soft").detections
    written = json.loads(out.read_text())["annotations"]
    np.testing.assert_allclose([each["score"] for each in written], expected.scores, atol=1e-4)

    detector = load_detector(bright_boxes, class_names=["patch"])
    (data := tmp_path / "data").mkdir()
    Image.fromarray(painted((1200, 700), [500, 100, 525, 125])).save(data / "a.png")
    labels = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "patch"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [500, 100, 25, 25]}],
    }
    (data / "labels.json").write_text(json.dumps(labels))
    scores = [run("eval", "--labels", data, "--model", "any", "--json", *more)["mAP"] for more in ([], ["--tile", 640])]
    assert scores == pytest.approx([0, 1])
    assert run("explain", data, "--json")[0]["text"].endswith("To find it, run it on tiles of 640 px.")
    assert run("explain", data, "--json", "--tile", 640)[0]["found"]
    assert run("compare", "any", "any", "--labels", data, "--tile", 640, "--json")["mAP"] == pytest.approx([1, 1])
    run("eval", "--labels", data, "--detections", out, "--nms", "soft", status=2)


@pytest.mark.parametrize("family", ["yolo", "detr", "rcnn"])
def test_other_kinds_of_head_run_in_tiles(family, detector_named):
    from seeded_transformers import seeded_detector
    from seeded_yolos import checkpoint

    make = {"yolo": lambda: load_detector(checkpoint("yolov8n"), "cpu"), "detr": lambda: seeded_detector("detr")}
    detector, pixels = make.get(family, lambda: detector_named(family))(), read_image(PHOTO)[::8, ::8]
    trace = detector.trace(pixels, tile=64)
    own = detector.trace(pixels[:, 32:]).replay(score_floor=trace.model.parameters["score_floor"].low).nms.candidates
    assert len(own) and trace.tiling.windows[1].tolist() == [32, 0, 96, 64]
    np.testing.assert_allclose(trace.listed.found.scores[trace.tiling.passes == 1], own.scores, atol=1e-5)
    assert len(trace.replay(nms="soft", score_floor=float(np.median(own.scores))).detections)
