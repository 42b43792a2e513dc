"""Evaluation on 5,000 images and 500,000 unsorted detections, with hotcoco as the peer, and at ten times the size."""

import contextlib
import io
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import hotcoco
import numpy as np
from inputs import coco_files

from detviz.datasets.load import load_detections, load_labels
from detviz.datasets.tables import ImageEntry
from detviz.evaluation.curves import Curves
from detviz.evaluation.errors import Errors
from detviz.evaluation.matching import match
from detviz.evaluation.report import evaluate
from detviz.evaluation.warm_up import warm_up


def timed(work, repeats=5):
    """The median time as text, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return f"{np.median(times) * 1000:,.1f} ms", result


def peer_load(paths):
    truth = hotcoco.COCO(str(paths[0]))
    return truth, truth.loadRes(str(paths[1]))


def peer_evaluate(truth, found):
    with contextlib.redirect_stdout(io.StringIO()):
        run = hotcoco.COCOeval(truth, found, "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
    return list(run.stats)


def own_load(paths):
    labels = load_labels(paths[0])
    return labels, load_detections(paths[1], labels)


def tenfold(labels, results):
    """Ten copies side by side, spread over 1,200 classes."""

    def copies(table, **changes):
        copy = np.repeat(np.arange(10), len(table))
        tiled = table.take(np.tile(np.arange(len(table)), 10))
        images = tiled.image_index + copy * len(labels.images)
        return replace(tiled, image_index=images, classes=tiled.classes + images % 15 * 80, **changes)

    images = tuple(ImageEntry(str(number)) for number in range(10 * len(labels.images)))
    scores = np.tile(results.scores, 10) + np.random.default_rng(0).random(10 * len(results)) * 1e-3
    return copies(labels, images=images, class_names=tuple(map(str, range(1200)))), copies(results, scores=scores)


def measure():
    """Rows of (work, detviz's figure, the peer's figure or the target)."""
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        paths = coco_files(Path(folder), 5000, 80)
        from_files, _ = timed(lambda: evaluate(*own_load(paths)))
        peer_from_files, _ = timed(lambda: peer_evaluate(*peer_load(paths)))
        labels, results = own_load(paths)
        peer_data = peer_load(paths)
    loaded, report = timed(lambda: evaluate(labels, results))
    peer_loaded, peer_stats = timed(lambda: peer_evaluate(*peer_data))
    np.testing.assert_allclose(report.stats, peer_stats, rtol=0, atol=1e-9)

    before = match(labels, results)

    def move_iou():
        curves = Curves(match(labels, results, "coco", 0.6, after=before))
        return curves, curves.mean_ap, curves.overall.outline(), curves.overall.at(0.5)

    def move_confidence():
        return curves.overall.at(0.3), curves.matches.class_counts(0.3), curves.matches.image_counts(0.3)

    new_iou, (curves, *_) = timed(move_iou)
    errors = Errors(curves.matches)
    many_labels, many_results = tenfold(labels, results)
    return [
        ("COCO's twelve figures from loaded data, 500,000 detections", loaded, f"hotcoco {peer_loaded}"),
        ("The same from the two JSON files", from_files, f"hotcoco {peer_from_files}; target 500 ms"),
        ("Match IoU: every match, mAP and the overall curve", new_iou, "target 50 ms"),
        ("Confidence: operating point, counts by class and image", timed(move_confidence)[0], "target 16 ms"),
        (
            "Confidence: confusion matrix and error counts",
            timed(lambda: (errors.confusion(0.3), errors.counts(0.3)))[0],
            "target 16 ms",
        ),
        ("Error kinds with the AP that each costs", timed(lambda: Errors(curves.matches).costs)[0], ""),
        (
            "COCO's twelve figures, 5 million detections in 1,200 classes",
            timed(lambda: evaluate(many_labels, replace(many_results)), repeats=3)[0],
            "target ten times the first row",
        ),
    ]


if __name__ == "__main__":
    for row in measure():
        print(*row, sep=" | ")
