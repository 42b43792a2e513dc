"""Tiles on large labelled photos, each made of sixteen VOC photos."""

import tempfile
import time
from pathlib import Path

import numpy as np
from inputs import DATA
from PIL import Image

import detviz
from detviz.datasets.classes import match_classes
from detviz.datasets.images import read_image
from detviz.datasets.tables import ImageEntry, Labels
from detviz.evaluation.scoring import as_results
from detviz.pipeline.detections import Detections
from detviz.pipeline.postprocess import Postprocess

CELL, SIDE, PHOTOS, TILE = 500, 4, 160, 640


def write_mosaics(labels, folder, margin=0):
    """Each photo lies at its own size in the top left corner of a grey cell. A margin moves them all right and down."""
    places = np.arange(len(labels.images))
    corners = np.column_stack([places % SIDE, places // SIDE % SIDE]) * CELL + margin
    paths = [folder / f"{number:02}.png" for number in range(len(places) // SIDE**2)]
    for path, group in zip(paths, places.reshape(len(paths), -1), strict=True):
        mosaic = Image.new("RGB", (CELL * SIDE + margin,) * 2, (114, 114, 114))
        for place in group:
            mosaic.paste(Image.fromarray(read_image(labels.images[place].path)), tuple(corners[place]))
        mosaic.save(path, compress_level=1)
    return Labels(
        images=tuple(ImageEntry(path.name, path=path) for path in paths),
        class_names=labels.class_names,
        image_index=labels.image_index // SIDE**2,
        boxes=labels.boxes + np.tile(corners[labels.image_index], 2),
        classes=labels.classes,
        difficult=labels.difficult,
    )


def score(detector, labels, found):
    mapping = match_classes(detector.info.class_names, labels.class_names)
    results, _ = as_results(np.repeat(np.arange(len(found)), list(map(len, found))), Detections.joined(found), mapping)
    return f"{100 * detviz.evaluate(labels, results, 'voc07').mean_ap:.1f} mAP"


def unmerged(trace):
    """Every pass's boxes through plain NMS."""
    return Postprocess.of(trace.model.defaults).apply(trace.listed.found).kept


def measure():
    labels = detviz.load_labels(DATA / "voc2007-test500").subset(range(PHOTOS))
    detector = detviz.load_detector("faster-rcnn", "cpu")
    singly = [detector.trace(image.path).replay().detections for image in labels.images]
    yield "The photos one by one", score(detector, labels, singly), ""
    for margin in (0, CELL // 2):
        with tempfile.TemporaryDirectory() as folder:
            mosaics = write_mosaics(labels, Path(folder), margin)
            photos = [read_image(image.path) for image in mosaics.images]
        name, traces, seconds = f"{len(photos[0]):,} px", [], []
        yield (
            f"{name}, whole",
            score(detector, mosaics, [detector.trace(each).replay().detections for each in photos]),
            "",
        )
        for pixels in photos:
            start = time.perf_counter()
            traces.append(detector.trace(pixels, tile=TILE))
            traces[-1].replay()
            seconds.append(time.perf_counter() - start)
        yield f"{name}, tiles and plain NMS", score(detector, mosaics, list(map(unmerged, traces))), ""
        merged = score(detector, mosaics, [trace.replay().detections for trace in traces])
        yield f"{name}, tiles merged", f"{merged}, {np.median(seconds):.2f} s", "" if margin else "65 mAP, 1.4 s"
