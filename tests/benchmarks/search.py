"""Selective search's recall and processor time, beside OpenCV's where a contrib build is installed."""

import time

import cv2
import numpy as np
from inputs import DATA

import detviz
from detviz.datasets.images import read_image
from detviz.ops.boxes import iou_matrix
from detviz.ops.selective_search import SMALLEST_SIDE, propose

PHOTOS = 250


def opencvs(rgb):
    """Its fast mode. Its order is random, so the largest 2,000 are kept."""
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(np.ascontiguousarray(rgb[..., ::-1]))
    search.switchToSelectiveSearchFast()
    found = np.unique(search.process(), axis=0)
    found = found[found[:, 2:].min(axis=1) >= SMALLEST_SIDE]
    found = found[np.argsort(-found[:, 2] * found[:, 3], kind="stable")[:2000]]
    return np.hstack([found[:, :2], found[:, :2] + found[:, 2:]])


def figures(search, labels):
    search(read_image(labels.images[0].path))
    seconds, counts, overlaps = 0, [], []
    for index in range(len(labels.images))[-PHOTOS:]:
        pixels, rows = read_image(labels.images[index].path), labels.rows_of(index)
        start = time.process_time()
        regions = search(pixels)
        seconds += time.process_time() - start
        counts.append(len(regions))
        overlaps += iou_matrix(labels.boxes[rows[~labels.difficult[rows]]], regions).max(axis=1).tolist()
    recalls = (f"{np.mean(np.array(overlaps) >= least):.1%}" for least in (0.5, 0.7))
    return f"{1000 * seconds / PHOTOS:,.0f} ms", f"{np.mean(counts):,.0f}", *recalls, f"{np.mean(overlaps):.3f}"


def measure():
    cv2.setNumThreads(1)
    labels = detviz.load_labels(DATA / "voc2007-trainval")
    names = "Processor time a photo", "Regions a photo", "Recall at IoU 0.5", "Recall at IoU 0.7", "Mean best IoU"
    peer = figures(opencvs, labels) if hasattr(cv2, "ximgproc") else ["no contrib build"] * len(names)
    return list(zip(names, figures(propose, labels), peer, strict=True))
