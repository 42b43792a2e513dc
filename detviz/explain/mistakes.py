"""A detection in words, by the labelled object that it lies on."""

from detviz.evaluation.matching import FALSE_ALARM, Matches
from detviz.explain.lines import apart, plain
from detviz.ops.boxes import iou


def _overlap(matches: Matches, row: int, about: int) -> float:
    if about == matches.object[row]:
        return float(matches.iou[row])
    pad = [0, 0, 1, 1] if matches.protocol.is_voc else 0  # as the matcher counts pixels
    return float(iou(matches.results.boxes[row] + pad, matches.labels.boxes[about] + pad))


def box_caption(matches: Matches, row: int, about: int) -> str:
    """`cat → dog` for a labelled cat that was taken for a dog, and otherwise the class and the score."""
    labels, results = matches.labels, matches.results
    name = labels.class_names[results.classes[row]]
    if (
        about >= 0
        and labels.classes[about] != results.classes[row]
        and _overlap(matches, row, about) >= matches.threshold
    ):
        return f"{labels.class_names[labels.classes[about]]} → {name}"
    return f"{name} {results.scores[row]:.2f}"


def place_text(matches: Matches, row: int, about: int) -> str:
    """`about` is the object that the detection hit, or that its error is about, or -1."""
    if about < 0:
        return "Near no labelled object."
    labels, overlap = matches.labels, _overlap(matches, row, about)
    place = f"a labelled {labels.class_names[labels.classes[about]]}, IoU {apart(overlap, matches.threshold)}"
    if overlap < matches.threshold:
        return f"Near {place}; a hit needs {plain(matches.threshold)}."
    if labels.classes[about] != matches.results.classes[row]:
        return f"The wrong class: on {place}."
    return f"On {place}" + (", which a better score has taken." if matches.outcome[row] == FALSE_ALARM else ".")
