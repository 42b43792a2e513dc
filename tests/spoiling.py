"""Seeded mistakes in labels, for tests and benchmarks of the audit."""

from dataclasses import replace

import numpy as np


def spoil(labels, seed, share=0.06):
    """Deletes, renames or shifts some objects. Gives the new labels, and for each old row "", or the audit's kind."""
    random, count = np.random.default_rng(seed), len(labels)
    kinds = np.where(random.random(count) < share, random.choice(["missing", "class", "box"], count), "")
    others = (labels.classes + random.integers(1, len(labels.class_names), count)) % len(labels.class_names)
    shifts = random.uniform(0.15, 0.35, (count, 2)) * random.choice([-1, 1], (count, 2))
    shifts[np.arange(count), random.integers(2, size=count)] *= random.random(count) < 0.7  # some along one axis only
    boxes = labels.boxes + np.tile(shifts * (labels.boxes[:, 2:] - labels.boxes[:, :2]), 2)
    if seed % 2:
        boxes = boxes.clip(0, np.tile(labels.sizes[labels.image_index], 2))
    spoilt = replace(
        labels,
        classes=np.where(kinds == "class", others, labels.classes),
        boxes=np.where((kinds == "box")[:, None], boxes, labels.boxes),
    )
    return spoilt.take(kinds != "missing"), kinds
