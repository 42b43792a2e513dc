"""Large labelled photos, made of sixteen VOC photos each."""

import numpy as np
from PIL import Image

from detviz.datasets.images import read_image
from detviz.datasets.tables import ImageEntry, Labels

CELL, SIDE = 500, 4


def write_mosaics(labels, folder):
    """Each photo lies at its own size in the top left corner of a grey cell."""
    places = np.arange(len(labels.images))
    corners = np.column_stack([places % SIDE, places // SIDE % SIDE]) * CELL
    paths = [folder / f"{number:02}.png" for number in range(len(places) // SIDE**2)]
    for path, group in zip(paths, places.reshape(len(paths), -1), strict=True):
        mosaic = Image.new("RGB", (CELL * SIDE,) * 2, (114, 114, 114))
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
