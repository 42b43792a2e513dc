"""What to do next, each with its measured gain and its cost."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

import numpy as np

from detviz.datasets.notes import counted, listed
from detviz.datasets.tables import Labels
from detviz.evaluation.bootstrap import FEWEST_OBJECTS, FEWEST_PHOTOS
from detviz.evaluation.confidence import ClassConfidences
from detviz.evaluation.curves import Curves
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.report import evaluate
from detviz.evaluation.slices import slices
from detviz.explain.audit import FLATTERS, LIKELY, Suspect, mended
from detviz.explain.lines import plain
from detviz.explain.pool import Postprocessed
from detviz.explain.remedies import LARGE_PHOTO, TILES
from detviz.explain.runs import ModelRun
from detviz.explain.trial import PhotoSet, Recommendation, Trial, f1, photo_counts
from detviz.pipeline.head import Progress
from detviz.pipeline.settings import NmsMethod

MOST_RERUN_PHOTOS = 400
TOO_FEW_PHOTOS = f"Settings need {2 * FEWEST_PHOTOS} labelled photos: one half to choose on, and one to measure on."
_NMS_IOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
_NMS_TITLES = {"greedy": "NMS within each class", "agnostic": "NMS across classes", "soft": "Soft-NMS"}
_SCALES = (0.75, 1.25, 1.6)


def ranked_actions(actions: Iterable[Recommendation]) -> list[Recommendation]:
    """Clear gains, then estimates, then whatever may be noise: within each, the largest first. Losses are left out."""
    return sorted(
        (each for each in actions if each.gain > 0),
        key=lambda each: (not each.is_clear, each.interval is not None, -each.gain),
    )


def quick_actions(trial: Trial, suspects: Sequence[Suspect], made: Postprocessed | None) -> list[Recommendation]:
    """All that need no further run of the network. `made` is what gave the results, if a detector did."""
    nms = _nms(trial, made) if made else ()
    return [*_mending(trial, suspects), *_thresholds(trial), *nms, *_weak_classes(trial), *_weak_size(trial)]


def _mending(trial: Trial, suspects: Sequence[Suspect]) -> Iterator[Recommendation]:
    if likely := [each for each in suspects if each.score >= LIKELY and each.kind != "leak"]:
        whole = trial.whole
        after = match(mended(whole.labels, likely), trial.results, *trial.rules.matching, after=whole.matches)
        cost = f"This holds if every fix is right. {FLATTERS}"
        title = f"Check {counted(len(likely), 'suspect label')}"
        yield Recommendation("labels", title, *whole.map_figures(after), cost, whole.photos)


def class_confidences(matches: Matches, usual: float) -> ClassConfidences:
    """Each class's confidence of best F1, rounded down. A class with too few objects to judge keeps the usual one."""
    curves, judged = Curves(matches), np.flatnonzero(matches.objects_per_class >= FEWEST_OBJECTS).tolist()
    best = {matches.labels.class_names[number]: curves.of_class(number).best_f1() for number in judged}
    return ClassConfidences(usual, {name: _rounded_down(point.confidence) for name, point in best.items() if point})


def _rounded_down(score: float) -> float:
    places = 2 if abs(score) >= 0.05 else 4
    return float(np.floor(score * 10**places) / 10**places)


def _thresholds(trial: Trial) -> Iterator[Recommendation]:
    if not trial.halves or not (best := Curves(trial.halves[0].matches).overall.best_f1()):
        return
    (choosing, measuring), confidence = trial.halves, _rounded_down(best.confidence)
    before, own = photo_counts(measuring.matches, trial.confidence), class_confidences(choosing.matches, confidence)
    options = {f"Set the confidence to {plain(confidence)}": confidence}
    options |= {"Give each class its own confidence": own} if len(own.by_class) > 1 else {}
    for title, chosen in options.items():
        if chosen != trial.confidence:
            after, changes = photo_counts(measuring.matches, chosen), {"confidence": chosen}
            everywhere = f1(photo_counts(trial.whole.matches, chosen).sum(axis=1))
            cost = f"{trial.side_effects(before, after)} On all photos, the F1 becomes {100 * everywhere:.1f}."
            yield Recommendation(
                "thresholds", title, *measuring.f1_figures(before, after), cost, measuring.photos, changes
            )


def _nms(trial: Trial, made: Postprocessed) -> Iterator[Recommendation]:
    if not trial.halves or "nms_iou" not in made.pool.model.parameters:
        return
    (choosing, measuring), present = trial.halves, made.postprocess
    methods = [method for method in get_args(NmsMethod) if method in _NMS_TITLES]
    options = [present._replace(nms=method, iou_limit=limit) for method in methods for limit in _NMS_IOUS]
    options = [present, *(each for each in options if each != present)]

    def on(part: PhotoSet, option: int) -> Matches:
        return part.matching(made.pool.postprocessed(options[option]).results.subset(part.photos))

    if best := int(np.argmax([choosing.mean_ap(on(choosing, option)) for option in range(len(options))])):
        chosen, after = options[best], on(measuring, best)
        cost = trial.side_effects(*(photo_counts(each, trial.confidence) for each in (measuring.matches, after)))
        everywhere = trial.whole.mean_ap(on(trial.whole, best))
        cost += f" On all photos, the mAP becomes {100 * everywhere:.1f}."
        title = f"Use {_NMS_TITLES[chosen.nms]} at IoU {plain(chosen.iou_limit)}"
        changes = {"nms": chosen.nms, "nms_iou": chosen.iou_limit}
        yield Recommendation("nms", title, *measuring.map_figures(after), cost, measuring.photos, changes)


def _weak_classes(trial: Trial) -> Iterator[Recommendation]:
    matches = trial.whole.matches
    report = evaluate(matches.labels, matches.results, *trial.rules.arguments, after=matches)
    objects = dict(zip(trial.labels.class_names, matches.objects_per_class.tolist(), strict=True))
    judged = {name: ap for name, ap in report.per_class.items() if objects[name] >= FEWEST_OBJECTS}
    usual = float(np.median(list(judged.values()))) if len(judged) > 2 else 0
    if weak := sorted((name for name in judged if judged[name] < usual - 0.1), key=judged.__getitem__)[:3]:
        room = sum(usual - judged[name] for name in weak) / len(report.per_class)
        aps = listed(f"{100 * judged[name]:.0f}" for name in weak)
        cost = f"Labelling and training, to lift an AP of {aps} to the median class's {100 * usual:.0f}."
        title = f"Train on more examples of {listed(weak)}"
        yield Recommendation(
            "examples", title, "mAP", report.mean_ap, report.mean_ap + room, None, cost, trial.whole.photos
        )


def _weak_size(trial: Trial) -> Iterator[Recommendation]:
    matches = trial.whole.matches
    sizes = [each for each in slices(matches, trial.confidence) if each.kind == "size" and not each.is_too_small]
    if len(sizes) > 1 and (weak := sizes[0]).interval.high < sizes[1].interval.low:
        counts = photo_counts(matches, trial.confidence).sum(axis=1)
        after = counts + np.array([(sizes[1].recall - weak.recall) * weak.objects, 0, 0])
        recalls = f"from {weak.recall:.0%} to the next size's {sizes[1].recall:.0%}"
        cost = f"Labelling and training, to lift their recall {recalls}."
        title = f"Train on more {weak.name.partition(' (')[0]} objects"
        yield Recommendation(
            "examples", title, "F1", float(f1(counts)), float(f1(after)), None, cost, trial.whole.photos
        )


def input_actions(
    trial: Trial, made: Postprocessed, run: ModelRun, progress: Progress | None = None
) -> list[Recommendation]:
    """Other input sizes, and tiles for large photos. The network runs again, on at most MOST_RERUN_PHOTOS photos."""
    halves, options = trial.halves_of_at_most(MOST_RERUN_PHOTOS), _input_options(run, trial.labels)
    if not halves or not options:
        return []
    choosing, measuring = halves

    def on(part: PhotoSet, changes: dict[str, Any], turn: int) -> Matches:
        def going(share: float) -> None:
            if progress:
                progress((turn + share) / (len(options) + 1))

        return part.matching(run.changed(**changes).over(part.labels, made.pool.mapping, going).results)

    scores = [choosing.mean_ap(on(choosing, changes, turn)) for turn, changes in enumerate(options.values())]
    if max(scores) <= choosing.mean_ap(choosing.matches):
        return []
    title, changes = list(options.items())[int(np.argmax(scores))]
    after = on(measuring, changes, len(options))
    times = [_seconds(each, measuring) for each in (run, run.changed(**changes))]
    cost = f"A photo takes {times[1] / times[0]:.1f}× as long. " + trial.side_effects(
        *(photo_counts(each, trial.confidence) for each in (measuring.matches, after))
    )
    return [Recommendation("input", title, *measuring.map_figures(after), cost, measuring.photos, changes)]


def _input_options(run: ModelRun, labels: Labels) -> dict[str, dict[str, Any]]:
    parameter = run.detector.info.input_parameter
    sizes = [round(run.input_size * scale / 32) * 32 for scale in _SCALES]
    is_large = np.median(labels.sizes.max(axis=1)) >= LARGE_PHOTO and run.detector.info.tile != TILES[0]
    tiles = {f"Run it on tiles of {TILES[0]} pixels": {"tile": TILES[0]}} if is_large else {}
    return tiles | {
        f"Set the input size to {size}": {"input_size": size}
        for size in sizes
        if parameter and parameter.low <= size <= parameter.high and size != run.input_size
    }


def _seconds(run: ModelRun, part: PhotoSet) -> float:
    """The best of two tries on each of a few photos, since the first also sets the network up for the size."""

    def once(photo: Any) -> float:
        start = time.perf_counter()
        run.replay(photo)
        return time.perf_counter() - start

    return sum(min(once(image.path), once(image.path)) for image in part.labels.images[:3])
