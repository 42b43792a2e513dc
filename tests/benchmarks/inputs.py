"""Large inputs, written to a folder."""

import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))
from coco_cases import random_case, write_case

from detviz.paths import RESOURCES

DATA = Path(__file__).parents[3] / "shared" / "data"
PHOTO = RESOURCES / "samples" / "all-together.jpg"


def apart(write, *arguments):
    """In a process that gives its gigabytes back."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(write, *arguments).result()


def coco_files(folder, images, classes):
    """Labels, and 100 detections for each image."""
    return write_case(folder, *random_case(0, images, classes, 7, 100, score_digits=5))


def crowded_photo(folder, objects=500):
    shutil.copy(PHOTO, folder / "a.jpg")
    boxes = np.random.default_rng(0).uniform([0, 0, 15, 15], [700, 440, 70, 70], (objects, 4)).tolist()
    labels = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes],
    }
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def large_photo(path, mode="RGB"):
    """Of 48 megapixels."""
    Image.open(PHOTO).resize((8484, 5656)).convert(mode).save(path, compress_level=1)
    return path
