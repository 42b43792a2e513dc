"""Two detectors without torch, as unlike the bundled ones as the pieces allow."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

from detviz.detectors.base import Detector, Stopwatch
from detviz.ops.boxes import centres, sizes
from detviz.pipeline.architecture import RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind, Priors
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import dense_steps
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

DOCS = Path(__file__).parents[1] / "docs"


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def _worked_example():
    """Letterboxed, with a point in the middle of each cell and levels of unequal width."""
    (source,), names = python_blocks("architecture.md"), {}
    exec(source, names)
    return names["ColourDetector"]


ColourDetector = _worked_example()


def colour_boxes(pixels):
    """That detector as a user's function."""
    found = ColourDetector().trace(pixels).replay(nms="none").nms.candidates
    return found.boxes, found.scores, found.labels


class FractionCoder:
    """Centre and size, as fractions of the reference's size."""

    def encode(self, targets, references):
        return np.concatenate([centres(targets), sizes(targets)], axis=-1) / np.tile(sizes(references), 2)

    def decode(self, offsets, references):
        centre, half = offsets[..., :2] * sizes(references), offsets[..., 2:] * sizes(references) / 2
        return np.concatenate([centre - half, centre + half], axis=-1)


class QueryDetector(Detector):
    """Thirty queries with a softmax, no feature maps, no NMS and a fixed, stretched input. Each judges one box."""

    info = ModelInfo(
        title="Queries",
        architecture=Architecture(
            (
                RESIZE,
                Block("Decoder", ("Resize",), "A×K scores and A×4 boxes", "scores", "head"),
                *final_blocks("Decoder", nms=False),
            )
        ),
        prior=PriorKind.QUERY,
        head_steps=dense_steps(PriorKind.QUERY, "photo"),
        class_names=("background", "light", "dark"),
        first_label=1,
        defaults=Settings(top_k=20, score_floor=0.02, nms="none", max_detections=15),
        input_size=96,
        input_parameter=None,
    )

    def run(self, pixels, input_size, progress):
        watch, size = Stopwatch(), (input_size, input_size)
        transform, seen = (
            ImageTransform(pixels.shape[1::-1], size, size),
            np.asarray(Image.fromarray(pixels).resize(size)),
        )
        watch.lap("resize")
        priors = Priors(PriorKind.QUERY, np.tile(np.float32([0, 0, *size]), (30, 1)))
        offsets = (
            np.random.default_rng(0).uniform([0.25, 0.25, 0.1, 0.1], [0.75, 0.75, 0.5, 0.5], (30, 4)).astype(np.float32)
        )
        boxes = FractionCoder().decode(offsets, priors.input_boxes).astype(int)
        light = np.float32([seen[y1:y2, x1:x2].mean() / 255 - 0.5 for x1, y1, x2, y2 in boxes])
        logits = np.column_stack([np.ones_like(light), 15 * light, -15 * light])
        head = DenseOutput(transform, priors, logits, offsets, FractionCoder(), uses_softmax=True, top_k_scope="photo")
        watch.lap("head")
        return Trace(self.info, transform, seen, (), watch.laps, head)


def bright_boxes(pixels):
    """A function that finds each patch of one grey level above 0, as far as it is in view and 4 px across once resized.

    Its input is 128 pixels long. The level gives the score.
    """
    boxes, scores = [], []
    for level in np.unique(pixels[..., 0])[1:] if pixels.min() == 0 else np.unique(pixels[..., 0]):
        ys, xs = np.nonzero(pixels[..., 0] == level)
        if min(np.ptp(xs), np.ptp(ys)) + 1 >= 4 * max(pixels.shape) / 128:
            boxes.append([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
            scores.append(level / 255)
    return boxes, scores, [0] * len(scores)
