"""ONNX graphs, against Ultralytics on its own exports and against torch on other layouts."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import torch
from seeded_graphs import ANCHORS, OUTPUTS, SIDE, Boxes, Classic, box_graph, classic_graph, written
from seeded_yolos import NAMES, PHOTOS, SIZE, assert_replays_predict, assert_same_detections, checkpoint, export
from torch import nn
from torchvision.ops import batched_nms, box_convert

from detviz import InputError, load_detector
from detviz.detectors.assumptions import Contradiction, path_beside
from detviz.detectors.onnx.runtime import runtime
from detviz.ops.boxes import sizes

SQUARE = cv2.resize(PHOTOS["wide"], (SIDE, SIDE))
TENSOR = torch.tensor(SQUARE).permute(2, 0, 1)[None] / 255


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ("yolov8n", {"dynamic": True}),
        ("yolo26n", {"nms": False}),
        ("yolo11n-seg", {"imgsz": (96, 160), "quantize": 16}),
    ],
)
def test_an_export_replays_predict_and_leaves_nothing_to_assume(config, options):
    detector = load_detector(path := export(config, **options))
    assert_replays_predict(detector, path, imgsz=options.get("imgsz", SIZE))
    assert (detector.info.class_names, detector.assumptions) == (tuple(NAMES.values()), None)
    assert bool(detector.info.input_parameter) == ("dynamic" in options)
    assert ("nms" in detector.info.stages) == ("nms" not in options)


def test_thresholds_that_were_built_in_become_the_defaults_and_still_move():
    detector = load_detector(path := export("yolov8n", nms=True, conf=0.2, iou=0.45, max_det=50, simplify=True))
    usual = detector.info.defaults
    assert (usual.score_floor, usual.nms_iou, usual.max_detections, usual.nms) == (0.2, 0.45, 50, "greedy")
    assert_replays_predict(detector, path, [(0.2, 0.45, 50)])

    # Cut open, it shows what the checkpoint shows.
    trace, original = detector.trace(SQUARE), load_detector(checkpoint("yolov8n"), "cpu").trace(SQUARE)
    expected = original.replay(nms_iou=0.9).detections
    found = trace.replay(original.model.defaults, nms_iou=0.9).detections
    assert_same_detections(found, expected.boxes, expected.scores, expected.labels)
    np.testing.assert_allclose(trace.dense.side_logits, original.dense.side_logits, atol=1e-3)
    for level, same in zip(trace.levels, original.levels, strict=True):
        np.testing.assert_allclose(level.features, same.features, atol=1e-3)
    assert detector.info.stages == original.model.stages


@pytest.mark.parametrize("kinds", [["Conv"], None], ids=["convolutions", "everything"])
def test_a_quantised_graph_gives_its_own_output_however_poor(kinds, tmp_path):
    runtime()
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class OnePhoto(CalibrationDataReader):
        waiting = iter([{"images": TENSOR.numpy()}])

        def get_next(self):
            return next(self.waiting, None)

    path = tmp_path / "int8.onnx"
    quantize_static(export("yolov8n", dynamic=True), path, OnePhoto(), op_types_to_quantize=kinds)
    trace = load_detector(path).trace(SQUARE, SIDE)
    (rows,) = runtime().InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"images": TENSOR.numpy()})
    scores = trace.head.scores(np.arange(rows.shape[2]), trace.model.defaults)
    np.testing.assert_allclose(scores, rows[0, 4:].T, atol=1e-6)
    boxes = box_convert(torch.tensor(rows[0, :4].T), "cxcywh", "xyxy").clamp(0, SIDE)
    np.testing.assert_allclose(trace.dense.moved_priors.boxes, boxes, atol=1e-3)
    assert len(trace.grid.levels) == 3 and (kinds is None or "losses" in trace.model.stages)


def test_an_export_without_metadata_is_asked_for_its_names_and_size(tmp_path):
    model = onnx.load(export("yolov8n", dynamic=True))
    del model.metadata_props[:]
    onnx.save(model, path := tmp_path / "bare.onnx", save_as_external_data=True, location="bare.onnx.data")
    assumed = load_detector(path).assumptions
    assert assumed.summary == "unnamed classes, input 640 px, a letterbox, RGB, pixels from 0 to 1"
    replace(assumed, class_names=("a", "b")).save(path)
    with pytest.raises(Contradiction, match="it scores 5 classes, but has 2 names"):
        load_detector(path)
    replace(assumed, class_names=tuple("abcde"), input_size=SIZE).save(path)
    assert_replays_predict(load_detector(path), export("yolov8n", dynamic=True), imgsz=SIZE)
    (tmp_path / "bare.onnx.data").unlink()
    with pytest.raises(InputError, match="lacks its weights' file"):
        load_detector(path)


def test_classic_rows_become_anchors_scored_by_objectness_times_class():
    detector = load_detector(classic_graph())
    trace, rows = detector.trace(SQUARE), Classic()(TENSOR)[0].detach()
    boxes, (scores, labels) = box_convert(rows[:, :4], "cxcywh", "xyxy"), (rows[:, 4:5] * rows[:, 5:]).max(1)
    kept = batched_nms(boxes, scores, labels, 0.45)[:1000]
    expected = (each[kept].numpy() for each in (boxes.clamp(0, SIDE), scores, labels))
    assert_same_detections(trace.replay().detections, *expected)
    assert detector.assumptions is None and detector.info.class_names == ("ant", "bee", "cat")
    for level, anchors in enumerate(ANCHORS.values()):
        np.testing.assert_array_equal(sizes(trace.grid.as_map(trace.grid.input_boxes, level))[2, 1], anchors)
    # Each box is centred within a cell of its own anchor.
    gaps = trace.dense.offsets[:, :2]
    assert np.abs(gaps).max() <= 16


@pytest.mark.parametrize("layout", OUTPUTS)
def test_each_layout_of_boxes_and_scores_is_recognised(layout):
    boxes, logits = (each.detach() for each in Boxes(layout).parts(TENSOR))
    chances = (
        nn.functional.pad(logits, (0, 1), value=1.0).softmax(1)[:, :3] if layout == "queries" else logits.sigmoid()
    )
    scores, labels = chances.max(1)
    kept = scores.argsort(descending=True) if layout == "queries" else batched_nms(boxes, scores, labels, 0.5)
    kept = kept[scores[kept] > 0.3]
    detector = load_detector(box_graph(layout), class_names=["ant", "bee", "cat"])
    found = detector.trace(SQUARE).replay(score_floor=0.3).detections
    first = detector.info.first_label
    assert_same_detections(
        found, boxes[kept].clamp(0, SIDE).numpy(), scores[kept].numpy(), labels[kept].numpy() + first
    )
    assert detector.info.class_names[first:] == ("ant", "bee", "cat")


def test_the_file_beside_a_graph_says_how_to_feed_it(tmp_path):
    path = tmp_path / shutil.copy(box_graph("table"), tmp_path)
    fields = {"resize": "stretch", "channels": "BGR", "pixel_range": "0 to 255", "image_mean": [1, 2, 3]}
    path_beside(path).write_text(json.dumps(fields | {"image_std": [250, 240, 230]}))
    trace = load_detector(path).trace(PHOTOS["wide"])
    fed = (torch.tensor(SQUARE[..., ::-1].copy()) - torch.tensor([1.0, 2, 3])) / torch.tensor([250, 240, 230])
    boxes, logits = (each.detach() for each in Boxes("table").parts(fed.permute(2, 0, 1)[None]))
    np.testing.assert_allclose(trace.dense.keys, logits.sigmoid(), atol=1e-4)
    scale = torch.tensor(PHOTOS["wide"].shape[1::-1]).repeat(2) / SIDE
    np.testing.assert_allclose(trace.dense.moved_priors.boxes, boxes.clamp(0, SIDE) * scale, atol=0.01)
    for wrong, cause in (({"resize": "none"}, "192×192 pixels only"), ({"boxes": "ltrb"}, "must be one of xyxy")):
        path_beside(path).write_text(json.dumps(wrong))
        with pytest.raises(InputError, match=cause):
            load_detector(path)


def test_a_label_past_the_names_is_refused():
    with pytest.raises(InputError, match="its class names end at 0"):
        load_detector(box_graph("lists"), class_names=["ant"]).trace(SQUARE)


@pytest.mark.parametrize(
    ("layers", "shape", "metadata", "cause"),
    [
        ([nn.AdaptiveAvgPool2d(1), nn.Flatten()], (1, 3, 32, 32), {}, "as a classifier does"),
        ([nn.Conv2d(3, 8, 1)], (1, 3, 32, 32), {}, r"no boxes and scores among its outputs: out \(1×8×32×32\)"),
        ([nn.Conv2d(3, 9, 8, 8, bias=False), nn.InstanceNorm2d(9), nn.Flatten(2)], (1, 3, 64, 64), {}, "be decoded"),
        ([nn.Linear(8, 8)], (1, 8), {}, "no photo of one or three channels"),
        ([nn.Conv2d(3, 8, 1)], (1, 3, 32, 32), {"task": "obb"}, "rotated boxes"),
    ],
)
def test_another_kind_of_graph_is_named(layers, shape, metadata, cause):
    path = written(nn.Sequential(*layers), torch.zeros(shape), ["out"], metadata)
    with pytest.raises(InputError, match=f"^{path}: .*{cause}"):
        load_detector(path)


def test_a_damaged_graph_loads_or_gets_a_message(tmp_path):
    content, generator, refused = classic_graph().read_bytes(), np.random.default_rng(0), 0
    for number in range(40):
        damaged = bytearray(content[: generator.integers(len(content))] if number % 4 == 0 else content)
        damaged[generator.integers(min(len(damaged), 9000))] ^= 1 << generator.integers(7)
        (path := tmp_path / "damaged.onnx").write_bytes(damaged)
        try:
            load_detector(path).trace(SQUARE)
        except InputError:
            refused += 1
    assert refused >= 10
