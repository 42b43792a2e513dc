"""NMS with its full record, beside torchvision's without one."""

import time

import numpy as np
import torch
from torchvision.ops import nms

from detviz.ops.nms import suppress


def measure():
    rng, rows = np.random.default_rng(0), []
    for name, spread in (("crowded", 200), ("scattered", 1000)):
        corners = rng.uniform(0, spread, (5000, 2))
        boxes = np.hstack([corners, corners + rng.uniform(20, 200, (5000, 2))]).astype(np.float32)
        scores, groups = rng.random(5000, np.float32), np.zeros(5000, np.int64)
        ours, theirs = [], []
        for _ in range(9):
            start = time.perf_counter()
            suppress(boxes[np.argsort(-scores, kind="stable")], groups, 0.5)
            middle = time.perf_counter()
            nms(torch.from_numpy(boxes), torch.from_numpy(scores), 0.5)
            ours.append(1000 * (middle - start))
            theirs.append(1000 * (time.perf_counter() - middle))
        rows.append(
            (
                f"NMS with its record, 5,000 {name} boxes",
                f"{np.median(ours):.1f} ms",
                f"torchvision {np.median(theirs):.1f} ms",
            )
        )
    return rows
