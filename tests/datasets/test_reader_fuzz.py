"""Whatever is done to a file, reading it gives a sound table or a message."""

import os
import random
import re

import numpy as np
import pytest
from samples import DETECTIONS, LABELS, write

from detviz.datasets.discovery import discover
from detviz.datasets.load import load_detections, load_labels
from detviz.errors import InputError

ROUNDS = int(os.environ.get("DETVIZ_FUZZ_ROUNDS", "60"))
VALUES = b'null true [] {} "" [[]] [1] -1 0 1e999 1e308 1e-320 nan "nan" "inf" 0.5'.split()
VALUES += b'"x" "\\u0000" "\\ud800" ../ & \xff \0'.split()
VALUES += [b"", b"9" * 30, b"9" * 5000, b"\n", b",", b";", "٣²".encode(), b'"' + b"a/" * 3000 + b'"']
TOKEN = re.compile(rb'"[^"]*"|[\w.]+|\[[^\[\]]*\]|\{[^{}]*\}')


def mutations(path, seed):
    rng, original = random.Random(seed), path.read_bytes()
    for _ in range(ROUNDS):
        content = original
        for _ in range(rng.choice([1, 1, 2])):
            token = TOKEN.search(content, rng.randrange(len(content) + 1))
            start, end = (
                token.span() if token and rng.random() < 0.9 else sorted(rng.choices(range(len(original)), k=2))
            )
            content = content[:start] + rng.choice(VALUES) + content[end:]
        path.write_bytes(content)
        yield


def check(table, labels):
    assert np.isfinite(table.boxes).all() and (table.boxes[:, 2:] >= table.boxes[:, :2]).all()
    assert set(table.image_index) <= set(range(len(labels.images)))
    assert set(table.classes) <= set(range(len(labels.class_names)))


@pytest.mark.parametrize(
    ("format", "name"), [*((format, next(iter(files))) for format, files in LABELS.items()), ("YOLO", "data.yaml")]
)
def test_labels(tmp_path, format, name):
    write(tmp_path, LABELS[format])
    for _ in mutations(tmp_path / name, format):
        if labels := discover([tmp_path]).labels:
            check(labels, labels)
        try:
            labels = load_labels(tmp_path / name)
        except InputError as error:
            assert str(tmp_path) in str(error)
        else:
            check(labels, labels)


@pytest.mark.parametrize("format", DETECTIONS)
def test_detections(tmp_path, format):
    labels = load_labels(write(tmp_path / "set", LABELS["COCO"]))
    path = write(tmp_path / "run", DETECTIONS[format]) / next(iter(DETECTIONS[format]))
    for _ in mutations(path, format):
        try:
            results = load_detections(path, labels)
        except InputError as error:
            assert str(tmp_path) in str(error)
        else:
            check(results, labels)
            assert np.isfinite(results.scores).all()
