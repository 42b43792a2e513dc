"""Ultralytics' own configurations with seeded weights, and Ultralytics as the oracle for them."""

import os
import re
import shutil
import tempfile
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import PIL.Image
import torch
from torch import nn

from detviz.datasets.images import read_image
from detviz.paths import RESOURCES

_WIDE = read_image(RESOURCES / "samples" / "all-together.jpg")
# The tall one needs no padding once its width is rounded down, which `predict` then takes for another scale.
PHOTOS = {"wide": _WIDE[:333, :701], "tall": _WIDE[:, 200:458], "square": _WIDE[100:190, 300:390]}
NAMES = {0: "ant", 1: "bee", 2: "cat's", 3: "dög", 4: "eel"}
SIZE = 128
GAINS = {"box": 6.0, "cls": 0.7, "dfl": 1.2}


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def new_folder():
    """It lasts as long as the process, since the files that tests share take seconds to make."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


@contextmanager
def ultralytics():
    """Offline, and with what it does to a process undone, so that the other tests do not run under it."""
    quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0", "ORT_DISABLE_TELEMETRY": "1"}
    threads = torch.get_num_threads(), cv2.getNumThreads()
    with (
        mock.patch.dict(os.environ, quiet, YOLO_CONFIG_DIR=_scratch().name),
        mock.patch.object(torch, "save", torch.save),
        mock.patch.object(PIL.Image, "open", PIL.Image.open),
        np.printoptions(),
        torch.random.fork_rng(),
    ):
        import ultralytics

        try:
            yield ultralytics
        finally:
            torch.set_num_threads(threads[0])
            cv2.setNumThreads(threads[1])


def seeded_yolo(config, channels=3, names=NAMES):
    """A live `YOLO`. Its norms are fitted to a photo, or a deep random network would give the same at every point."""
    with ultralytics() as library:
        torch.manual_seed(0)
        yolo = library.YOLO(f"{config}.yaml")
        network = yolo.model = type(yolo.model)(yolo.model.yaml, ch=channels, nc=len(names), verbose=False)
    network.names, network.args = names, {"imgsz": SIZE, **GAINS}
    network.task, yolo.overrides["imgsz"] = yolo.task, SIZE
    for name, part in network.named_modules():
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = 1
            nn.init.uniform_(part.weight, 0.2, 0.4)  # low, so that rounding errors do not grow from layer to layer
            nn.init.normal_(part.bias, 0.5, 0.3)
        elif type(part) is nn.Conv2d and re.search(r"cv[23]\.\d\.2$", name):
            is_class = "cv3" in name
            nn.init.normal_(part.weight, 0, (5 if is_class else 2) / part.in_channels**0.5)
            nn.init.constant_(part.bias, -3 if is_class else 2.5)
            part.weight.data -= part.weight.data.mean(1, keepdim=True)
            if not is_class and part.out_channels > 4:
                part.bias.data -= 0.4 * torch.arange(16).repeat(4)
    crops = [cv2.resize(photo, (SIZE, SIZE)) for photo in PHOTOS.values()]
    with torch.no_grad():
        network.train()(torch.tensor(np.stack(crops)).permute(0, 3, 1, 2)[:, :channels] / 255)
    network.eval()
    return yolo


def saved(yolo, path):
    """As training leaves a `best.pt`: in half precision, with its arguments."""
    assert "yolo" not in path.name, "Ultralytics renames some such files, and then tries to download them"
    with ultralytics():
        yolo.ckpt = {"train_args": dict(yolo.model.args)}
        yolo.save(path)
    return path


@cache
def checkpoint(config):
    return saved(seeded_yolo(config), new_folder() / "best.pt")


@cache
def export(config, **options):
    with ultralytics() as library, warnings.catch_warnings(action="ignore"):
        source = shutil.copy(checkpoint(config), new_folder())
        return Path(library.YOLO(source).export(format="onnx", **{"simplify": False} | options))


def assert_replays_predict(detector, source, thresholds=((0.001, 0.7, 160), (0.1, 0.3, 20)), **options):
    """Box for box, to 0.05 pixel and 1e-4 in score, on a wide, a tall and a square photo."""
    with ultralytics() as library:
        oracle = source if isinstance(source, library.YOLO) else library.YOLO(source)
        if oracle.task == "segment":  # its own predictor also drops the boxes whose masks come out empty
            options["predictor"] = _boxes_only(library)
        for photo in PHOTOS.values():
            trace = detector.trace(photo)
            for floor, iou, most in thresholds:
                found = trace.replay(score_floor=floor, nms_iou=iou, max_detections=most).detections
                bgr = np.ascontiguousarray(photo[..., ::-1])
                expected = oracle.predict(bgr, conf=floor, iou=iou, max_det=most, verbose=False, **options)[0].boxes
                assert_same_detections(found, expected.xyxy.numpy(), expected.conf.numpy(), expected.cls.numpy())


@cache
def _boxes_only(library):
    tasks = library.models.yolo

    class BoxesOnly(tasks.segment.SegmentationPredictor):
        def construct_result(self, rows, tensor, photo, path, _masks):
            return tasks.detect.DetectionPredictor.construct_result(self, rows, tensor, photo, path)

    return BoxesOnly


def assert_same_detections(found, boxes, scores, labels):
    """Two boxes whose scores differ by rounding alone may change places."""
    assert len(found) == len(scores) > 0
    np.testing.assert_allclose(found.scores, scores, atol=1e-4)
    gaps = np.abs(found.boxes[:, None] - boxes).max(axis=2)
    same = (gaps < 0.05) & (found.labels[:, None] == labels) & (np.abs(found.scores[:, None] - scores) < 1e-4)
    assert same.any(axis=0).all() and same.any(axis=1).all()
