"""Which labels are likely to be wrong, judged by a detector that mostly agrees with them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from detviz.datasets.miniatures import Miniatures
from detviz.datasets.notes import counted
from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.evaluation.calibration import sigmoid
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.pairs import overlapping
from detviz.explain.label_evidence import Candidates, Evidence
from detviz.explain.leaks import find_leaks
from detviz.ops.boxes import area, iou
from detviz.pipeline.head import Progress

Kind = Literal["missing", "class", "box", "duplicate", "leak"]
TITLES: dict[Kind, str] = {
    "missing": "Label missing",
    "class": "Wrong class",
    "box": "Badly placed",
    "duplicate": "Labelled twice",
    "leak": "In two splits",
}
LIKELY = 0.3
"""From this score up, a suspect is worth a look."""
FLATTERS = "Labels that are mended from a model's own boxes flatter that model, so check each one by eye."
_DOUBTS = {
    "missing": "it may be missing",
    "class": "its class may be wrong",
    "box": "it may be badly placed",
    "duplicate": "the object may be labelled twice",
}
_LEAST_SCORE, _WEAK_LIMIT = 0.02, 0.28

# Logistic regressions on the measures of `label_evidence.py`; "" is the intercept. docs/auditing.md has the method.
WEIGHTS: dict[Kind, dict[str, float]] = {
    "missing": {
        "": -3.7,
        "log odds": 0.9,
        "IoU with its class": -1.2,
        "inside its class": -2.5,
        "around its class": -1.2,
        "IoU with another class": -4.7,
        "IoU with a better false positive": 1.2,
        "size": 0.5,
        "labels of its class": 1.3,
        "photo is oddly empty": 3.9,
        "class precision": 1.0,
    },
    "class": {
        "": -3.1,
        "log odds": 0.3,
        "IoU": 4.4,
        "support": -0.9,
        "has support": -2.2,
        "usual confusion": -9.4,
        "IoU elsewhere": -5.9,
        "is alone in its class": 2.0,
        "rival is on the photo": 2.7,
        "class is seen on the photo": -2.2,
        "size": 0.1,
    },
    "box": {
        "": 2.3,
        "log odds": 0.3,
        "IoU": -11.0,
        "offset": 6.8,
        "lesser offset": 6.7,
        "shift": 8.9,
        "scale": -4.6,
        "size": 0.3,
        "labels of its class": -0.2,
        "leaves the photo": 6.4,
        "best IoU": -8.4,
    },
}


class Suspect(NamedTuple):
    entry: ImageEntry
    kind: Kind
    box: tuple[float, ...]  # the label's; for a missing one the detection's, and for a leak the whole photo
    score: float  # from 0 to 1
    text: str
    photo: int  # the image's number in the labels
    name: str = ""  # the class of `box`
    object: int = -1  # the label's row
    detection: int = -1  # the row of the detection that speaks against it
    fix: tuple[str, tuple[float, ...]] | None = None  # the class and box that it should have; None deletes a duplicate
    twin: ImageEntry | None = None  # for a leak: the other photo

    @property
    def image(self) -> str:
        return self.entry.name

    @property
    def caption(self) -> str:
        if self.kind == "class" and self.fix:
            return f"{self.name} → {self.fix[0]}"
        return {"missing": f"+ {self.name}", "duplicate": f"{self.name} ×2", "leak": self.image}.get(
            self.kind, self.name
        )


def audit(labels: Labels, results: Results, progress: Progress | None = None) -> list[Suspect]:
    """The labels that look wrong, and the photos that lie in two splits, most suspect first."""
    return ranked([*suspect_labels(match(labels, results, labels.usual_protocol)), *suspect_photos(labels, progress)])


def ranked(suspects: Iterable[Suspect]) -> list[Suspect]:
    return sorted(suspects, key=lambda each: -each.score)


def suspect_labels(matches: Matches) -> list[Suspect]:
    """Each label and each detection is in at most one. `matches` are at an IoU of 0.5."""
    evidence, suspects = Evidence(matches), list[Suspect]()
    found = [*_duplicates(matches), *_weighed("missing", evidence.missing(), matches)]
    found += [*_weighed("class", evidence.wrong_class(), matches), *_weighed("box", evidence.badly_placed(), matches)]
    objects, detections = set[int](), set[int]()
    for each in ranked(found):
        if each.object not in objects and each.detection not in detections:
            suspects.append(each)
            objects |= {each.object} - {-1}
            detections |= {each.detection} - {-1}
    return suspects


def suspect_photos(
    labels: Labels, progress: Progress | None = None, known: Miniatures | None = None
) -> Iterator[Suspect]:
    for leak in find_leaks(labels, progress, known):
        own, twin = labels.images[leak.photo], labels.images[leak.twin]
        how = "a mirror image of" if leak.is_mirrored else "nearly the same as"
        text = (
            f"Both {leak.twin_split} and {leak.split} list {counted(leak.shared, 'photo')}, such as this one."
            if leak.shared
            else f"This photo of {leak.split} is {how} {twin.name} in {leak.twin_split}."
        ) + " A model that learnt from one scores too well on the other."
        box = (0.0, 0.0, float(own.width), float(own.height))
        yield Suspect(own, "leak", box, 1 - 0.4 * leak.difference, text, leak.photo, twin=None if leak.shared else twin)


def _weighed(kind: Kind, candidates: Candidates, matches: Matches) -> Iterator[Suspect]:
    labels, results, weights = matches.labels, matches.results, WEIGHTS[kind]
    scores = sigmoid(np.asarray(weights[""] + sum(weights[name] * each for name, each in candidates.measures.items())))
    # Whatever else speaks against a label, a box that the detector itself doubts is not worth a look.
    scores = np.minimum(scores, np.maximum(_WEAK_LIMIT, 2 * sigmoid(candidates.measures["log odds"])))
    kept = scores >= _LEAST_SCORE
    objects, found = candidates.objects[kept], results.take(candidates.detections[kept])
    own = found if kind == "missing" else labels.take(objects)
    columns = scores[kept], objects, candidates.detections[kept], found.image_index, iou(own.boxes, found.boxes)
    boxes = own.classes, own.boxes, found.classes, found.boxes, found.scores
    for score, row, detection, photo, overlap, number, box, seen_number, seen_box, seen_score in zip(
        *(column.tolist() for column in (*columns, *boxes)), strict=True
    ):
        name, seen = labels.class_names[number], labels.class_names[seen_number]
        text = f"The detector sees {seen} at {seen_score:.2f}" + {
            "missing": ", where there is no such label.",
            "class": f" on this labelled {name} (IoU {overlap:.2f}).",
            "box": f" beside this label (IoU {overlap:.2f}).",
        }.get(kind, "")
        fix = seen, tuple(box if kind == "class" else seen_box)
        yield Suspect(labels.images[photo], kind, tuple(box), score, text, photo, name, row, detection, fix)


def _duplicates(matches: Matches) -> Iterator[Suspect]:
    """Of two labels in one place, the one that the detector likes less, or else the later."""
    labels, scores = matches.labels, np.nan_to_num(matches.hit_scores, nan=-np.inf)
    rows, others, ious = overlapping(labels, labels, 0.7)
    is_lesser = (scores[rows] < scores[others]) | ((scores[rows] == scores[others]) & (rows > others))
    kept = is_lesser & ~labels.crowd[rows] & ~labels.crowd[others]
    for row, other, overlap in zip(rows[kept].tolist(), others[kept].tolist(), ious[kept].tolist(), strict=True):
        name, other_name = (labels.class_names[labels.classes[each]] for each in (row, other))
        # Two classes may well share a box, and a detection of each shows two objects.
        limit = 0.82 if name == other_name else 0.99
        score = float(sigmoid(np.array(25 * (overlap - limit) - 3 * (matches.taken_by[row] >= 0))))
        if score >= _LEAST_SCORE:
            photo, box = int(labels.image_index[row]), tuple(labels.boxes[row].tolist())
            which = "another" if name == other_name else "a labelled"
            text = f"This {name} lies on {which} {other_name} (IoU {overlap:.2f})."
            yield Suspect(labels.images[photo], "duplicate", box, score, text, photo, name, row)


def doubt_about(suspects: Iterable[Suspect]) -> tuple[dict[int, str], dict[int, str]]:
    """What to add to the explanation of a miss or a false alarm whose label is suspect: by object, and by detection."""
    likely = [
        (each, f"The label is suspect: {_DOUBTS[each.kind]}.")
        for each in suspects
        if each.kind in _DOUBTS and each.score >= LIKELY
    ]
    of_objects = {each.object: text for each, text in likely if each.object >= 0}
    return of_objects, {each.detection: text for each, text in likely if each.detection >= 0}


def mended(labels: Labels, suspects: Iterable[Suspect]) -> Labels:
    """With these suspects' fixes made."""
    number_of = {name: number for number, name in enumerate(labels.class_names)}
    own = [each for each in suspects if each.kind != "leak"]
    # A missing label is a new row at the end.
    added = [each for each in own if each.object < 0]
    new_rows = iter(range(len(labels), len(labels) + len(added)))
    names = "image_index", "boxes", "classes", "difficult", "crowd", "areas"
    columns = {name: getattr(labels, name) for name in names}
    columns = {name: np.pad(each, [(0, len(added))] + [(0, 0)] * (each.ndim - 1)) for name, each in columns.items()}
    kept = np.ones(len(labels) + len(added), bool)
    for each in own:
        row = each.object if each.object >= 0 else next(new_rows)
        if each.fix is None:
            kept[row] = False
            continue
        columns["image_index"][row], columns["classes"][row] = each.photo, number_of[each.fix[0]]
        if each.kind != "class":
            columns["boxes"][row], columns["areas"][row] = each.fix[1], area(np.array(each.fix[1]))
    return replace(labels, **columns).take(kept)
