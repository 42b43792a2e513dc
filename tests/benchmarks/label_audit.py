"""Fits the audit's weights, and measures how well it ranks spoilt photos.

PYTHONPATH=tests python tests/benchmarks/label_audit.py LABELS DETECTIONS [--fit]
"""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from spoiling import spoil

import detviz
from detviz.evaluation.matching import match
from detviz.explain.label_evidence import Evidence
from detviz.ops.boxes import iou


def examples(labels, results, seed):
    """For each kind: its candidates' measures, whether each is a real mistake, and their images."""
    spoilt, kinds = spoil(labels, seed)
    evidence, old_rows = Evidence(match(spoilt, results, "voc")), np.flatnonzero(kinds != "missing")
    for kind, found in (
        ("missing", evidence.missing()),
        ("class", evidence.wrong_class()),
        ("box", evidence.badly_placed()),
    ):
        images = results.image_index[found.detections]
        if kind == "missing":
            gone = labels.take(kinds == "missing")
            is_there = iou(results.boxes[found.detections, None], gone.boxes) >= 0.5
            is_own = (images[:, None] == gone.image_index) & (results.classes[found.detections, None] == gone.classes)
            truth = (is_there & is_own).any(axis=1)
        else:
            truth = kinds[old_rows[found.objects]] == kind
        yield kind, found.measures, truth, images


def fit(labels, results, seeds=range(100, 120), photos=None):
    parts, weights = {}, {}
    for seed in seeds:
        for kind, measures, truth, images in examples(labels, results, seed):
            kept = np.ones(len(truth), bool) if photos is None else photos[images]
            parts.setdefault(kind, []).append(
                (list(measures), np.column_stack([*measures.values()])[kept], truth[kept])
            )
    for kind, own in parts.items():
        names, inputs, truths = zip(*own, strict=True)
        model = LogisticRegression(C=10, max_iter=2000).fit(np.vstack(inputs), np.concatenate(truths))
        weights[kind] = dict(
            zip(["", *names[0]], np.round([*model.intercept_, *model.coef_[0]], 1).tolist(), strict=True)
        )
    return weights


def precision(labels, results, seed):
    """The average precision of the photos, each ranked by its most suspect label."""
    (spoilt, kinds), scores = spoil(labels, seed), np.zeros(len(labels.images))
    for suspect in detviz.audit(spoilt, results):
        scores[suspect.photo] = max(scores[suspect.photo], suspect.score)
    return average_precision_score(np.isin(np.arange(len(scores)), labels.image_index[kinds != ""]), scores)


if __name__ == "__main__":
    labels = detviz.load_labels(sys.argv[1])
    results = detviz.load_detections(sys.argv[2], labels)
    if "--fit" in sys.argv:
        print(fit(labels, results))
    else:
        values = [precision(labels, results, seed) for seed in range(20)]
        print(f"Average precision {np.mean(values):.3f}, from {min(values):.3f} to {max(values):.3f} over 20 seeds")
