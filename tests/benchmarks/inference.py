"""Trace and replay against torchvision's forward pass. Run alone with `python tests/benchmarks/run.py inference`.

The ResNet-50 networks have seeded weights, which cost the same arithmetic as trained ones.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.functional import to_tensor

from detviz import load_detector
from detviz.detectors.weights import load_network, weights_path
from detviz.paths import RESOURCES

sys.path.append(str(Path(__file__).parents[1] / "detectors"))
from seeded_networks import seeded

TARGETS = {"fasterrcnn_resnet50_fpn": 2.0, "retinanet_resnet50_fpn": 1.5, "fcos_resnet50_fpn": 1.5}


def photo_of(width: int, height: int) -> np.ndarray:
    with Image.open(min((RESOURCES / "samples").glob("*.jpg"))) as image:
        return np.array(image.convert("RGB").resize((width, height)))


def best_times(runs: list[Callable[[], object]], rounds: int) -> list[float]:
    """Taking turns, so that a busy moment falls on all alike. The first round warms up."""
    seconds = np.empty((rounds + 1, len(runs)))
    for turn in np.ndindex(seconds.shape):
        start = time.perf_counter()
        runs[turn[1]]()
        seconds[turn] = time.perf_counter() - start
    return seconds[1:].min(axis=0).tolist()


def _compare(
    work: str, network: torch.nn.Module, pixels: np.ndarray, precisions: list[str], rounds: int, target: float = 0
) -> list[tuple[str, str, str]]:
    detectors = [load_detector(network, "cpu", precision=precision) for precision in precisions]
    runs = [lambda detector=detector: detector.trace(pixels).replay().detections for detector in detectors]
    stock, *ours = best_times([torch.inference_mode()(lambda: network([to_tensor(pixels)])), *runs], rounds)
    peer = f"torchvision {stock * 1000:,.0f} ms" + (f"; target {target:g}×" if target else "")
    return [
        (f"Trace and replay, {work}, {precision}", f"{seconds * 1000:,.0f} ms ({stock / seconds:.1f}×)", peer)
        for precision, detector, seconds in zip(precisions, detectors, ours, strict=True)
        if detector.precision == precision
    ]


def measure() -> list[tuple[str, str, str]]:
    """Rows of the work, detviz's figure, and the peer's figure or the target."""
    rows, pixels, both = [], photo_of(640, 480), ["float32", "bfloat16"]
    for builder, target in TARGETS.items():
        rows += _compare(f"{builder}, 640×480", seeded(builder), pixels, both, 3, target)
    for family in ("faster-rcnn", "retinanet", "fcos"):
        rows += _compare(f"{family}, 640×480", load_network(weights_path(family))[0], pixels, both, 10)
    network = load_network(weights_path("faster-rcnn"))[0]
    return rows + _compare("faster-rcnn, 48 megapixels", network, photo_of(8000, 6000), ["float32"], 2)


if __name__ == "__main__":
    for row in measure():
        print(*row, sep=" | ")
