"""Large files of detections through the window: each tab of the dataset page, the causes page and the photo."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from hand import Drags, frame_times, longest_stall, new_window, paint, settle
from inputs import apart, coco_files
from PySide6.QtWidgets import QApplication

from detviz.ui.pages.dataset.page import TABS
from detviz.workspace.dataset.photo_order import Sorting
from detviz.workspace.opening import Request


def confidence_times(window):
    return frame_times(window, lambda share: window.workspace.set_confidence(0.02 + 0.9 * share))


def match_iou_times(window):
    """Milliseconds from each move to the painted frame that holds the new matches."""
    workspace, times = window.workspace, []
    for iou in np.linspace(0.3, 0.7, 20).tolist():
        start = time.perf_counter()
        workspace.set_match_iou(iou)
        while workspace.metrics.matches.threshold != iou:
            QApplication.processEvents()
            time.sleep(0.0005)
        paint(window)
        times.append(1000 * (time.perf_counter() - start))
    workspace.set_match_iou(0.5)
    settle(window)
    return times


def views(window):
    window.toggle_place("dataset")
    settle(window)
    for name in TABS:
        yield name, partial(window.page.show_tab, name)
    yield "Causes", partial(window.toggle_place, "causes")
    yield "Detections", partial(window.show_stage, "detections")


def file_rows(images, classes):
    title, window, rows = f"{100 * images:,} detections, {classes:,} classes", new_window(), []
    with tempfile.TemporaryDirectory() as folder:
        labels, detections = apart(coco_files, Path(folder), images, classes)
        with longest_stall(rows, f"opening {title}"):
            window.start(Request(labels=labels, detections=detections))
            settle(window)
        with longest_stall(rows, "exporting them"):
            window.exporter.save_detections(Path(folder) / "exported.json")
            settle(window)
    growth = images // 5000
    confidence, match_iou = Drags(window, 16 if growth == 1 else 50), Drags(window, 50 * growth)
    with longest_stall(rows, "visiting each view and dragging in it, with the photos sorted by errors"):
        window.filmstrip.header.sortings[Sorting.ERRORS].trigger()
        for name, show in views(window):
            show()
            settle(window)
            confidence.drag(name, partial(confidence_times, window))
            match_iou.drag(name, partial(match_iou_times, window))
    window.close()
    return [*rows, confidence.row(f"{title}: confidence"), match_iou.row(f"{title}: match IoU")]


def measure():
    for images, classes in ((5000, 80), (5000, 1200), (50_000, 1200)):
        yield from file_rows(images, classes)
