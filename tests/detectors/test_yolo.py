"""Ultralytics' models, against Ultralytics itself."""

import copy
import os
import subprocess
import sys
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seeded_yolos import (
    GAINS,
    NAMES,
    PHOTOS,
    assert_replays_predict,
    assert_same_detections,
    checkpoint,
    saved,
    seeded_yolo,
    ultralytics,
)
from torch import nn
from torchvision.ops import box_convert

from detviz import InputError, load_detector
from detviz.detectors.assumptions import path_beside
from detviz.detectors.yolo.detector import HeadChoice
from detviz.detectors.yolo.letterbox import as_undone, letterbox
from detviz.pipeline.aligned import AlignedLabels
from detviz.pipeline.fate import Outcome
from detviz.pipeline.targets import Targets


def loaded(path):
    with ultralytics() as library:
        return library.YOLO(path)


@pytest.mark.parametrize("config", ["yolov5n", "yolov8n", "yolov9t", "yolov10n", "yolo11n-seg", "yolo12n", "yolo26n"])
def test_a_checkpoint_replays_predict(config):
    detector = load_detector(checkpoint(config), "cpu")
    assert_replays_predict(detector, checkpoint(config))
    assert detector.info.class_names == tuple(NAMES.values())
    assert ("losses" in detector.info.stages) == ("seg" not in config)


@pytest.mark.parametrize("config", ["yolov10n", "yolo26n"])
def test_the_one_to_one_head_replays_predict_without_nms(config, tmp_path):
    (path := tmp_path / "best.pt").write_bytes(checkpoint(config).read_bytes())
    path_beside(path).write_text('{"head": "one-to-one"}')
    detector = load_detector(path, "cpu")
    assert_replays_predict(detector, path, nms=False)
    assert "nms" not in detector.info.stages
    usual = load_detector(checkpoint(config), "cpu")
    other = usual.both_heads(usual.trace(PHOTOS["wide"]))["one-to-one"].replay().detections
    assert_same_detections(detector.trace(PHOTOS["wide"]).replay().detections, other.boxes, other.scores, other.labels)


def test_the_settings_as_code_give_the_same_boxes_and_every_class_gives_those_of_val():
    detector, oracle = load_detector(checkpoint("yolov8n"), "cpu"), loaded(checkpoint("yolov8n"))
    replay = detector.trace(PHOTOS["tall"], 150).replay(score_floor=0.2, nms="agnostic", nms_iou=0.4)
    code = detector.settings_code(replay.settings, 150)
    assert code == "imgsz=160, conf=0.2, max_det=300, iou=0.4, agnostic_nms=True"
    with ultralytics() as library:
        boxes = oracle.predict(PHOTOS["tall"][..., ::-1].copy(), **eval(f"dict({code})"))[0].boxes
        assert_same_detections(replay.detections, boxes.xyxy.numpy(), boxes.conf.numpy(), boxes.cls.numpy())

        trace = detector.trace(PHOTOS["square"])
        raw = oracle.model(torch.tensor(trace.input_pixels).permute(2, 0, 1)[None] / 255)
        rows = library.utils.nms.non_max_suppression(raw, 0.001, 0.7, multi_label=True)[0].detach().numpy()
    found = trace.replay(multi_label=True).detections
    assert_same_detections(found, (rows[:, :4] * 90 / 128).clip(0, 90), rows[:, 4], rows[:, 5])
    second, best = np.argsort(trace.dense.logits[found.sources[0]])[-2:]
    fate = trace.replay().fate(found.sources[0], second)
    assert (fate.outcome, fate.limit, best) == (Outcome.OUTSCORED, found.scores[0], found.labels[0])


@given(st.integers(1, 1500), st.integers(1, 1500), st.sampled_from([64, 320, 640]), st.booleans())
def test_the_letterbox_and_its_undoing_are_ultralytics(width, height, size, to_stride):
    photo = np.resize(PHOTOS["square"], (height, width, 3))
    transform, seen = letterbox(photo, (size, size), 32 if to_stride else None)
    boxes = np.random.default_rng(0).uniform(0, 1, (5, 4)).astype(np.float32) * np.float32(transform.padded * 2)
    with ultralytics():
        from ultralytics.data.augment import LetterBox
        from ultralytics.utils.ops import scale_boxes

        np.testing.assert_array_equal(seen, LetterBox(size, auto=to_stride)(image=photo))
        expected = scale_boxes(seen.shape[:2], boxes.copy(), photo.shape)
    undone = as_undone(transform)
    np.testing.assert_allclose(undone.to_photo(undone.clip(boxes)), expected, atol=0.01)


class Gate(nn.Module):
    """A layer of the user's own."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.f, self.i = inner, inner.f, inner.i

    def forward(self, maps):
        return self.inner(maps) * maps[:, ::7].mean().sigmoid() * 1.5


def test_a_live_model_may_have_layers_of_its_own_and_is_left_as_it_was(tmp_path):
    live = seeded_yolo("yolo11n-pose", channels=1)
    live.model.model[2] = Gate(live.model.model[2])
    live.model.train()
    before = copy.deepcopy(live.model.state_dict())
    detector = load_detector(live, "cpu")
    assert live.model.training and all(map(torch.equal, before.values(), live.model.state_dict().values()))
    assert_replays_predict(detector, live)
    with pytest.raises(InputError, match=r"it asks for test_yolo\.Gate.*pass that to detviz\.load_detector"):
        load_detector(saved(live, tmp_path / "own.pt"))


def test_a_fused_model_and_one_in_mid_training_give_the_same(tmp_path):
    expected = load_detector(checkpoint("yolov10n"), "cpu").trace(PHOTOS["wide"]).replay().detections
    network = loaded(checkpoint("yolov10n")).model
    with ultralytics() as library:
        network.args = library.utils.IterableSimpleNamespace(**network.args)
        network.criterion = network.init_criterion()
    state = {"model": None, "ema": network, "optimizer": {"state": {}}, "best_fitness": np.float64(0.5)}
    torch.save(state, tmp_path / "last.pt")
    torch.save({"model": network.fuse(verbose=False)}, tmp_path / "fused.pt")
    for model in (tmp_path / "last.pt", tmp_path / "fused.pt", network):
        found = load_detector(model, "cpu").trace(PHOTOS["wide"]).replay().detections
        assert_same_detections(found, expected.boxes, expected.scores, expected.labels)


@pytest.mark.parametrize(
    ("config", "head"), [("yolov8n", "one-to-many"), ("yolov10n", "one-to-one"), ("yolo26n", "one-to-many")]
)
@pytest.mark.parametrize("count", [0, 14])
def test_the_assigner_and_the_losses_are_ultralytics(config, head, count):
    detector = load_detector(checkpoint(config), "cpu", assumptions=HeadChoice(head))
    trace, generator = detector.trace(PHOTOS["wide"], 256), np.random.default_rng(1)
    # Crowded, so that objects dispute points, and some smaller than a cell.
    middles, extents = generator.uniform([60, 45], [150, 85], (count, 2)), generator.uniform(3, 80, (count, 2))
    boxes = np.hstack([middles - extents / 2, middles + extents / 2], dtype=np.float32)
    targets = Targets(boxes, generator.integers(len(NAMES), size=count), np.arange(count))
    labels = AlignedLabels.assign(trace.dense, targets, detector.info.alignment_rule)

    network = loaded(checkpoint(config)).model
    network.args = SimpleNamespace(**GAINS)
    criterion, raw = network.init_criterion(), network(torch.tensor(trace.input_pixels).permute(2, 0, 1)[None] / 255)[1]
    if key := {"one-to-many": "one2many", "one-to-one": "one2one"}[head] * ("one2one" in raw):
        criterion, raw = getattr(criterion, key), raw[key]
    batch = {
        "batch_idx": torch.zeros(count),
        "cls": torch.tensor(targets.labels).float(),
        "bboxes": box_convert(torch.tensor(boxes), "xyxy", "cxcywh") / torch.tensor(trace.transform.padded * 2),
    }
    (is_positive, owners, *_), _, expected = criterion.get_assigned_targets_and_loss(raw, batch)
    terms = {term.key: term.total for term in detector.losses(trace, targets).terms}
    assert terms == pytest.approx({key: float(value) for key, value in expected.items()}, rel=1e-3)
    # Ultralytics fills an object's picks up with points whose metric is 0, which then weigh nothing.
    assert is_positive[0, labels.positives].all() and len(labels.positives) >= count * 0.7
    np.testing.assert_array_equal(labels.assignment[labels.positives], owners[0, labels.positives])


class Acts:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_checkpoint_runs_nothing_that_it_names(tmp_path):
    network, marker, path = loaded(checkpoint("yolov8n")).model, tmp_path / "ran", tmp_path / "best.pt"
    torch.save({"model": network, "extra": Acts(os.mkdir, str(marker))}, path)
    with pytest.raises(InputError, match=r"it asks for (posix|nt)\.mkdir, and detviz runs no code"):
        load_detector(path)
    with ultralytics() as library:  # one of Ultralytics' own functions is recorded, and not called
        torch.save(
            {"model": network, "extra": Acts(library.utils.files.increment_path, str(marker), True, "", True)}, path
        )
    assert len(load_detector(path).trace(PHOTOS["wide"]).replay().detections) and not marker.exists()
    network.model[4].f = 0
    torch.save({"model": network}, path)
    with pytest.raises(InputError, match="it is damaged"):
        load_detector(path)
    network.model[0].conv.weight.data[0] = torch.nan
    torch.save({"model": network}, path)
    with pytest.raises(InputError, match="not finite"):
        load_detector(path)


HOST = """
import logging, os, sys, warnings
import cv2, numpy, PIL.Image, torch
import detviz

def state():
    shared = torch.save, torch.load, PIL.Image.open, cv2.imread, torch.serialization.get_safe_globals()
    return shared, dict(os.environ), torch.get_num_threads(), cv2.getNumThreads(), numpy.get_printoptions()

def watch(event, _):
    assert not event.startswith(("socket.connect", "socket.getaddrinfo", "subprocess.")), event

import detviz.detectors.loading, torchvision
before = state()
sys.addaudithook(watch)
for path in sys.argv[1:]:
    assert len(detviz.load_detector(path, "cpu").trace(numpy.zeros((64, 64, 3), "uint8")).replay().detections)
assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
assert not [name for name in sys.modules if name.startswith("ultralytics")]
"""


def test_opening_a_model_leaves_the_program_and_its_home_as_they_were(tmp_path):
    from seeded_graphs import classic_graph

    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "XDG_"))}
    command = [sys.executable, "-c", HOST, checkpoint("yolov8n"), classic_graph()]
    run = subprocess.run(command, env=environment | {"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr, list(tmp_path.iterdir())) == (0, "", "", [])


def test_a_missing_package_is_named_with_its_extra(monkeypatch, tmp_path):
    (graph := tmp_path / "best.onnx").touch()
    for path, package, extra in ((checkpoint("yolov8n"), "ultralytics", "yolo"), (graph, "onnxruntime", "onnx")):
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(InputError, match=rf"pip install 'detviz\[{extra}\]'"):
            load_detector(path)


@pytest.mark.parametrize(
    ("config", "cause"), [("yolov8n-cls", "classifier, which gives no boxes"), ("yolov8n-obb", "rotated boxes")]
)
def test_another_task_is_named(config, cause, tmp_path):
    with ultralytics() as library:
        (live := library.YOLO(f"{config}.yaml")).save(tmp_path / "best.pt")
    for model in (live, tmp_path / "best.pt"):
        with pytest.raises(InputError, match=cause):
            load_detector(model)


def test_a_foreign_model_is_named_with_the_next_step(tmp_path, monkeypatch):
    classic = type("Model", (nn.Module,), {"__module__": "models.yolo"})
    for name in ("models", "models.yolo"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(Model=classic))
    contents = {
        "python export.py": {"model": classic()},
        "YOLO, but not its layers": loaded(checkpoint("yolov8n")).model.state_dict(),
        "MMDetection": {"state_dict": OrderedDict({"bbox_head.retina_cls.weight": torch.zeros(1)})},
        "YOLOX": {"model": {"head.obj_preds.0.weight": torch.zeros(1)}},
    }
    for cause, content in contents.items():
        torch.save(content, tmp_path / "model.pt")
        with pytest.raises(InputError, match=cause):
            load_detector(tmp_path / "model.pt")
    (tmp_path / "best.engine").touch()
    (tmp_path / "best_openvino_model").mkdir()
    for name, cause in (("best.engine", "TensorRT"), ("best_openvino_model", "OpenVINO")):
        with pytest.raises(InputError, match=f"{cause}.*--detections"):
            load_detector(tmp_path / name)
