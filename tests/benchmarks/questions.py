"""compare, audit and report, with hotcoco and, where it is installed, cleanlab as the peers."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from evaluation import own_load, peer_evaluate, peer_load, tenfold, timed
from inputs import coco_files

import detviz


def cleanlab_inputs(labels, results):
    truth = [
        {"bboxes": labels.boxes[rows], "labels": labels.classes[rows]}
        for rows in map(labels.rows_of, range(len(labels.images)))
    ]
    found = []
    for rows in map(results.rows_of, range(len(labels.images))):
        table, by_class = (
            np.column_stack([results.boxes[rows], results.scores[rows]]),
            np.empty(len(labels.class_names), object),
        )
        for number in range(len(by_class)):
            by_class[number] = table[results.classes[rows] == number]
        found.append(by_class)
    return truth, found


def differences(labels, old, new):
    changed = detviz.compare(labels, old, new)
    return changed.mean_ap, changed.lost, changed.gained, changed.new_false_positives


def measure():
    with tempfile.TemporaryDirectory() as folder:
        paths = coco_files(Path(folder), 5000, 80)
        (labels, old), peer_data, page = own_load(paths), peer_load(paths), Path(folder) / "report.html"
        small = labels.subset(range(1000)), old.subset(range(1000))
        _ = detviz.compare(*small, small[1]).interval, detviz.write_report(page, detviz.advise(*small))  # compiles
        yield "Audit of 1,000 photos, 100,000 detections", timed(lambda: detviz.audit(*small))[0], cleanlab_time(*small)
        peer = f"hotcoco: {timed(lambda: peer_evaluate(*peer_data), 3)[0]} for one run's evaluation"
        yield from at_size("500,000 detections", labels, old, page, peer)
        yield from at_size("5 million", *tenfold(labels, old), page, "")


def at_size(title, labels, old, page, peer):
    new = old.take(np.arange(len(old)), boxes=old.boxes + np.random.default_rng(0).normal(0, 1, (len(old), 1)))
    yield f"Compare {title}: the differences", timed(lambda: differences(labels, old, new), 1)[0], ""
    yield "and 1,000 resamples of both runs", timed(lambda: detviz.compare(labels, old, new).interval, 1)[0], peer
    yield "Audit", timed(lambda: detviz.audit(labels, old), 1)[0], ""
    yield "Report, without photos", timed(lambda: detviz.write_report(page, detviz.advise(labels, old)), 1)[0], ""


def cleanlab_time(labels, results):
    if not find_spec("cleanlab"):
        return ""
    from cleanlab.object_detection.rank import get_label_quality_scores

    inputs = cleanlab_inputs(labels, results)
    return f"cleanlab: {timed(lambda: get_label_quality_scores(*inputs, verbose=False), 1)[0]}"
