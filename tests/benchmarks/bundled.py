"""Each bundled detector's time from a file to its detections, on real photos."""

import time

import numpy as np
from inputs import DATA

import detviz
from detviz.paths import RESOURCES

VOC = DATA / "voc2007-test500" / "JPEGImages"
MODELS = {
    "faster-rcnn": (50, "150 ms"),
    "retinanet": (50, "150 ms"),
    "fcos": (50, "150 ms"),
    "fast-rcnn": (20, "1,500 ms"),
    "rcnn": (8, "10,000 ms for 2,000 regions"),
}


def measure():
    photos, rows = sorted((VOC if VOC.is_dir() else RESOURCES / "samples").glob("*.jpg")), []
    for name, (count, target) in MODELS.items():
        detector, times, regions = detviz.load_detector(name, "cpu"), [], []
        detector.trace(np.zeros((64, 64, 3), np.uint8))
        for photo in photos[:count]:
            start = time.perf_counter()
            replay = detector.trace(photo).replay()
            times.append(1000 * (time.perf_counter() - start))
            regions.append(len(replay.proposals.kept) if replay.proposals else 0)
        slowest = f"slowest {max(times):,.0f} ms" + f" ({regions[np.argmax(times)]:,} regions)" * name.endswith("rcnn")
        rows.append((f"`{name}`, {len(times)} photos", f"median {np.median(times):,.0f} ms, {slowest}", target))
    return rows
