"""Laying a file's detections on the labelled photos, and measuring how well a few of them lie on the objects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detviz.datasets.box_formats import BOX_FORMATS, to_corners
from detviz.datasets.formats.base import RawDetections
from detviz.datasets.image_places import place_images
from detviz.datasets.orientation import stored_sizes, to_upright
from detviz.datasets.reading import Pixels, Reading
from detviz.datasets.tables import NOMINAL_SIDE, Labels
from detviz.ops.boxes import iou

SAMPLE = 200


@dataclass(frozen=True, eq=False)
class Placement:
    """A file's detections with each of its images found in the labels. Arrays go by the file's images."""

    raw: RawDetections
    labels: Labels
    reading: Reading
    places: np.ndarray  # the image's number in the labels, or -1

    @classmethod
    def of(cls, raw: RawDetections, labels: Labels, reading: Reading) -> "Placement":
        return cls(raw, labels, reading, place_images(raw, labels, reading))

    def _per_image(self, values: np.ndarray, missing: object) -> np.ndarray:
        return np.concatenate([values, [missing]])[self.places]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The labelled photo's, upright; 0 where unknown."""
        return self._per_image(self.labels.sizes, (0, 0))

    @cached_property
    def orientations(self) -> np.ndarray:
        return self._per_image(np.array([image.orientation for image in self.labels.images], np.intp), 1)

    @cached_property
    def label_turns(self) -> np.ndarray:
        return self._per_image(np.array([image.turned for image in self.labels.images], np.intp), 1)

    @cached_property
    def stated_sizes(self) -> np.ndarray:
        return np.zeros_like(self.sizes) if self.raw.image_sizes is None else self.raw.image_sizes

    def turns(self, box_format: str, pixels: Pixels | None = None) -> np.ndarray:
        """The orientation where the boxes are on the stored pixels, and otherwise 1."""
        if pixels := pixels or self.reading.detection_pixels:
            return self.orientations if pixels == "stored" else np.ones_like(self.orientations)
        stated = self.stated_sizes
        is_stored = (stated != self.sizes).any(axis=1) & (stated == stored_sizes(self.sizes, self.orientations)).all(1)
        # Pixels that state no size are those that the label file used. Ultralytics' fractions are always upright.
        follows_labels = not BOX_FORMATS[box_format].in_fractions and self.reading.label_pixels is None
        return np.where(
            stated.all(axis=1), np.where(is_stored, self.orientations, 1), self.label_turns if follows_labels else 1
        )

    def scales(self, box_format: str, turns: np.ndarray) -> np.ndarray:
        """From the file's unit to the labels'. NaN where that needs the size of a photo that is absent."""
        unscaled = self._per_image(self.labels.unscaled, False)[:, None]
        stated = np.where(self.stated_sizes, self.stated_sizes, np.nan)
        if BOX_FORMATS[box_format].in_fractions:
            return np.where(unscaled, NOMINAL_SIDE, np.where(self.sizes, stored_sizes(self.sizes, turns), stated))
        return np.where(unscaled, NOMINAL_SIDE / stated, 1)

    def boxes(
        self, numbers: np.ndarray, images: np.ndarray, box_format: str, pixels: Pixels | None = None
    ) -> np.ndarray:
        """Some rows' N×4 numbers as `xyxy` in the labels' space. `images` are the rows' own."""
        boxes, turns = to_corners(numbers, box_format), self.turns(box_format, pixels)
        if ((scales := self.scales(box_format, turns)) != 1).any():
            # To a thousandth of a pixel, like Ultralytics' JSON, so that a run's rows and its JSON score alike.
            boxes = (boxes * np.tile(scales, 2)[images]).round(3)
        if (turns > 1).any():
            rows = np.flatnonzero(turns[images] > 1)
            boxes[rows] = to_upright(boxes[rows], turns[images[rows]], self.sizes[images[rows]])
        return boxes

    def sample(self, among: np.ndarray | None = None) -> "Sample":
        """The best detections on the labelled images, or on those of a mask, and no more than those have objects."""
        raw, usable = self.raw, self.places >= 0 if among is None else among & (self.places >= 0)
        rows = None if usable.all() else np.flatnonzero(usable[raw.image_index])
        scores = raw.scores if rows is None else raw.scores[rows]
        objects = np.bincount(self.labels.image_index, minlength=len(self.labels.images))[self.places[usable]].sum()
        if raw.numbers.shape[1] > 4:  # which column holds the score is not yet known
            best = np.arange(0, len(scores), len(scores) // (10 * SAMPLE) + 1)
        elif len(scores) > (count := min(SAMPLE, int(objects))):
            best = np.argpartition(-scores, count)[:count]
        else:
            best = np.arange(len(scores))
        return Sample(self, best if rows is None else rows[best])

    @cached_property
    def best(self) -> "Sample":
        return self.sample()

    def with_raw(self, raw: RawDetections) -> "Placement":
        """The same images, with other numbers."""
        return self if raw is self.raw else replace(self, raw=raw)


@dataclass(frozen=True, eq=False)
class Sample:
    placement: Placement
    rows: np.ndarray

    @cached_property
    def images(self) -> np.ndarray:
        return self.placement.raw.image_index[self.rows]

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.placement.labels.pairs_with(self.placement.places[self.images])

    def boxes(self, box_format: str | None = None, pixels: Pixels | None = None) -> np.ndarray:
        raw = self.placement.raw
        with np.errstate(all="ignore"):
            return self.placement.boxes(raw.numbers[self.rows], self.images, box_format or raw.box_format, pixels)

    def nearest(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the sample's boxes: the highest IoU with an object of the image, and that object's row."""
        own, objects = self._pairs
        with np.errstate(all="ignore"):
            overlaps = np.nan_to_num(iou(boxes[own], self.placement.labels.boxes[objects]), posinf=0, neginf=0)
        order = np.argsort(overlaps, kind="stable")  # so that the highest is written last
        best, rows = np.zeros(len(boxes)), np.zeros(len(boxes), np.intp)
        best[own[order]], rows[own[order]] = overlaps[order], objects[order]
        return best, rows

    def fit(self, boxes: np.ndarray | None = None) -> float:
        """From 0 to 1: about the share of COCO's ten IoU thresholds that the boxes reach, whatever their classes."""
        if not len(self.rows):
            return 0.0
        reached = np.clip((self.nearest(self.boxes() if boxes is None else boxes)[0] - 0.45) / 0.5, 0, 1)
        if self.placement.raw.numbers.shape[1] > 4:  # these are not the best, and most detections are poor
            reached = np.sort(reached)[-(len(reached) // 10 + 1) :]
        return float(reached.mean())

    def fit_of(self, numbers: np.ndarray, box_format: str) -> float:
        """The same for the file's N×4 numbers in some box format."""
        with np.errstate(all="ignore"):
            return self.fit(self.placement.boxes(numbers[self.rows], self.images, box_format))
