"""The window on large inputs, and the longest that its thread goes without answering."""

import os
import shutil
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from hand import Drags, longest_stall, new_window, settle
from inputs import DATA, large_photo
from PySide6.QtWidgets import QApplication

from detviz.evaluation.metrics import Metrics
from detviz.pipeline.postprocess import Postprocess
from detviz.ui.shell.intake import SAMPLES
from detviz.workspace.opening import Request

VOC = DATA / "voc2007-trainval"
STEPS = 2000


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def replace_photos(window, *paths):
    window.close_all()
    window.intake.open_paths(paths)
    settle(window)


def large_photo_rows(window, folder):
    rows, drags = [], Drags(window)
    for name, mode, kind in (("large.png", "RGBA", "transparent PNG"), ("large.jpg", "RGB", "JPEG")):
        photo = large_photo(folder / name, mode)
        with longest_stall(rows, f"opening a 48-megapixel {kind}"):
            replace_photos(window, photo)
    drags.try_sliders("detections")
    drags.try_mouse("detections")
    return [*rows, drags.row("48 megapixels")]


def dataset_rows(window, folder):
    rows, workspace = [], window.workspace
    with longest_stall(rows, "working through 200 labelled photos"):
        replace_photos(window, *sorted((VOC / "JPEGImages").iterdir())[:200])
    summaries, model = list(workspace.dataset_run.summaries.values()), workspace.model
    workspace.dataset_run.pause()
    copy = shutil.copytree(VOC, folder / "voc", copy_function=shutil.copyfile)  # a save writes into the dataset
    with longest_stall(rows, "opening 5,011 labelled photos"):
        replace_photos(window, copy)
    with longest_stall(rows, "closing one of them, an edit to the labels, and saving them"):
        window.close_photo()
        settle(window)
        workspace.editor.add("cat", np.array([10, 10, 90, 90]))
        settle(window)
        workspace.editor.saver.save()
        settle(window)
    dataset, times, drags = workspace.dataset, [], Drags(window)
    workspace.dataset_run.summaries = dict(zip(dataset.image_of, cycle(summaries), strict=False))
    for stage in ("proposals", "nms", "detections"):
        window.show_stage(stage)
        settle(window)
        drags.try_sliders(stage)
    rows.append(drags.row(f"Sliders with results for {len(dataset.photos):,} photos (200 photos' repeated)"))
    pool = workspace.setup.pool(workspace.dataset_run.summaries)
    workspace.dataset_run.summaries = {}
    for iou in np.linspace(0.3, 0.7, 9):
        start = time.perf_counter()
        made = pool.postprocessed(Postprocess.of(replace(model.defaults, nms_iou=iou)))
        Metrics.of(pool.labels, made.results, workspace.scoring)
        times.append(1000 * (time.perf_counter() - start))
    work = f"NMS IoU over their {len(pool.candidates):,} candidates"
    rows.append((work, f"{np.median(times):.0f} ms", "200 ms"))
    memory = []
    for index in range(STEPS):
        workspace.go_to(index)
        while workspace.replay is None:
            QApplication.processEvents()
            time.sleep(0.002)
        QApplication.processEvents()
        memory.append(resident_megabytes())
    quarters = ", ".join(f"{max(part):,}" for part in np.array_split(memory, 4))
    return [
        *rows,
        (
            f"Stepping through {len(memory):,} of them: peak memory in each quarter",
            f"{quarters} MB",
            "flat, under 2 GB",
        ),
    ]


def menu_rows(window, folder):
    rows = []
    for work, act, choices in (
        ("switching detector", window.model_button.choose, ("retinanet", "fcos", "faster-rcnn")),
        ("exporting the view as PNG and SVG", window.exporter.save_picture, (folder / "a.png", folder / "a.svg")),
        ("changing the appearance", window.set_theme, ("light", "dark")),
    ):
        settle(window)
        with longest_stall(rows, work):
            for choice in choices:
                act(choice)
                settle(window)
    return rows


def measure():
    with tempfile.TemporaryDirectory() as name:
        window, folder, rows = new_window(), Path(name), []
        window.workspace.dataset_run.cache.folder = folder / "cache"
        window.start(Request([SAMPLES]))
        settle(window)
        with longest_stall(rows, "first visit to each stage and page"):
            for stage in window.stages:
                window.show_stage(stage)
                settle(window)
            for place in ("label", "dataset", "causes", "compare"):
                window.toggle_place(place)
                settle(window)
            window.show_stage("detections")
        rows += dataset_rows(window, folder) if VOC.is_dir() and Path("/proc").is_dir() else []
        window.close_all()
        window.workspace.resume()
        rows += large_photo_rows(window, folder)
        replace_photos(window, SAMPLES)
        rows += menu_rows(window, folder)
        window.close()
    return rows
