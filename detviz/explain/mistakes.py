"""A false alarm in words: what it lies on, and so what kind of mistake it is."""

from detviz.evaluation.errors import BOTH, CLASS, DUPLICATE, LOCATION, Errors
from detviz.explain.lines import apart, plain
from detviz.ops.boxes import iou


def false_alarm_caption(errors: Errors, row: int) -> str:
    """`cat → dog` for a labelled cat that was taken for a dog, and otherwise the class and the score."""
    labels, results = errors.matches.labels, errors.matches.results
    name = labels.class_names[results.classes[row]]
    if errors.kind[row] == CLASS:
        return f"{labels.class_names[labels.classes[errors.object[row]]]} → {name}"
    return f"{name} {results.scores[row]:.2f}"


def false_alarm_text(errors: Errors, row: int) -> str:
    matches, about, kind = errors.matches, errors.object[row], int(errors.kind[row])
    if about < 0:
        return "Near no labelled object."
    labels, needed = matches.labels, plain(matches.threshold)
    overlap = matches.iou[row] if about == matches.object[row] else iou(matches.results.boxes[row], labels.boxes[about])
    place = f"a labelled {labels.class_names[labels.classes[about]]}, IoU {apart(float(overlap), matches.threshold)}"
    return {
        CLASS: f"The wrong class: it is on {place}.",
        LOCATION: f"Badly placed: it is near {place}, and a hit needs {needed}.",
        BOTH: f"Another class and another place: it is near {place}.",
        DUPLICATE: f"A duplicate: it is on {place}, which a better score has taken.",
    }[kind]
