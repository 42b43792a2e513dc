"""YOLO against Ultralytics' `predict`, and its export against ONNX Runtime's bare network, on seeded weights."""

from collections.abc import Iterator

import numpy as np
import torch
from inference import best_times, photo_of
from seeded_yolos import new_folder, saved, seeded_yolo, ultralytics

from detviz import load_detector
from detviz.detectors.onnx.runtime import runtime


def _compare(config: str, pixels: np.ndarray) -> Iterator[tuple[str, str, str]]:
    live, threads, bgr = (
        seeded_yolo(config, names=dict(enumerate(map(str, range(80))))),
        torch.get_num_threads(),
        pixels[..., ::-1].copy(),
    )
    live.model.args["imgsz"] = 640
    for stack in live.model.model[-1].cv3:
        stack[-1].bias.data -= 9  # about a thousand candidates, as on a busy photo
    path = saved(live, new_folder() / "best.pt")
    with ultralytics() as library:
        stock, graph = library.YOLO(path), library.YOLO(path).export(format="onnx")
        stock.predict(bgr)
        torch.set_num_threads(threads)  # which it has just lowered
        detector = load_detector(path, "cpu")
        peer, ours = best_times([lambda: stock.predict(bgr), lambda: detector.trace(pixels).replay().detections], 15)
    yield (
        f"Trace and replay, {config}",
        f"{ours * 1000:.0f} ms ({peer / ours:.2f}×)",
        f"predict {peer * 1000:.0f} ms; target 1.4×",
    )

    options = runtime().SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its threads would slow detviz's turn
    bare, exported = runtime().InferenceSession(graph, options, ["CPUExecutionProvider"]), load_detector(graph)
    inputs = {"images": np.zeros((1, 3, 640, 640), np.float32)}
    peer, ours = best_times([lambda: bare.run(None, inputs), lambda: exported.trace(pixels).replay().detections], 15)
    yield (
        f"The same from ONNX, {config}",
        f"{ours * 1000:.0f} ms ({ours / peer - 1:+.0%})",
        f"bare network {peer * 1000:.0f} ms; target +15%",
    )


def measure() -> Iterator[tuple[str, str, str]]:
    for config in ("yolo11n", "yolov8s"):
        yield from _compare(config, photo_of(640, 480))
