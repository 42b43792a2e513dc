"""Each command on small and large inputs, start-up included, and the same work through the Python interface."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inputs import DATA, PHOTO, apart, coco_files, crowded_photo, large_photo

COMMAND = Path(sys.executable).with_name("detviz")
EVALUATE = "labels = detviz.load_labels(paths[0]); detviz.evaluate(labels, detviz.load_detections(paths[1], labels))"
DETECT = "[detector.trace(path).replay().detections for path in paths]"
WITH_DETECTOR = "detector = detviz.load_detector('faster-rcnn', 'cpu')"


def command(work, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        process = subprocess.Popen([COMMAND, *arguments], stdout=quiet, stderr=quiet, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        assert not status, arguments
        seconds = time.perf_counter() - start
    return f"`detviz {arguments[0]}`: {work}", f"{seconds:.1f} s, {usage.ru_maxrss >> 10:,} MB", ""


def python(work, statement, *paths, setup=""):
    """The second of two runs, which leaves out the imports."""
    program = f"import sys, timeit, detviz; paths = sys.argv[1:]\n{setup}\n"
    program += f"print(timeit.repeat({statement!r}, 'import gc; gc.enable()', number=1, repeat=2, globals=vars())[1])"
    seconds = float(subprocess.check_output([sys.executable, "-c", program, *paths]))
    return f"Python: {work}", f"{seconds:.2f} s", ""


def evaluation_rows(folder):
    for images, classes in ((50, 80), (5000, 80), (50_000, 1200)):
        work, (labels, found) = f"{100 * images:,} detections", apart(coco_files, folder, images, classes)
        yield command(work, "eval", "--labels", labels, "--detections", found)
        yield python(f"load and evaluate {work}", EVALUATE, labels, found)


def photo_rows(folder):
    large = apart(large_photo, folder / "large.jpg")
    for work, photo in (("one photo", PHOTO), ("48 megapixels", large)):
        yield command(work, "detect", photo, "--out", folder / f"{work}.json")
        yield python(f"trace and replay {work}", DETECT, photo, setup=WITH_DETECTOR)
    for objects in (5, 50, 500):
        (crowd := folder / str(objects)).mkdir()
        yield command(f"{objects} objects in one photo", "explain", crowded_photo(crowd, objects))
    yield command("a screenshot of 48 megapixels", "show", large, "--screenshot", folder / "window.png")


def dataset_rows(folder):
    for work, dataset in (("50 photos", DATA / "coco-val50"), ("500 photos", DATA / "voc2007-test500")):
        yield command(work, "detect", dataset, "--out", folder / f"{work}.json")
        yield python(f"trace and replay {work}", DETECT, *dataset.rglob("*.jpg"), setup=WITH_DETECTOR)
        yield command(f"a model on {work}", "eval", "--labels", dataset, "--model", "faster-rcnn")
        yield command(work, "explain", dataset)
    yield python("load 5,011 VOC label files", "detviz.load_labels(paths[0])", DATA / "voc2007-trainval")
    for epochs in (1, 4):
        options = "--labels", DATA / "chess-yolo", "--epochs", str(epochs), "--out", folder / f"{epochs}.safetensors"
        yield command(f"44 photos, --epochs {epochs}", "train", "faster-rcnn", *options)


def measure():
    yield command("start-up alone", "models")
    for rows in (evaluation_rows, photo_rows, *[dataset_rows] * DATA.is_dir()):
        with tempfile.TemporaryDirectory() as folder:
            yield from rows(Path(folder))
