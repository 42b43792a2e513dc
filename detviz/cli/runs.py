"""Opening the runs that compare, audit and report look at: files of detections, and models run over the labels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress as Bars

from detviz.cli.inputs import Inputs, with_photos
from detviz.cli.model import load_model
from detviz.cli.terminal import print_notes, printable
from detviz.datasets.classes import match_classes
from detviz.datasets.coco_writer import as_if_saved
from detviz.datasets.detections import match_detections
from detviz.datasets.photo_names import distinct_endings
from detviz.datasets.splits import one_split
from detviz.datasets.tables import Labels
from detviz.errors import InputError
from detviz.explain.runs import ModelRun, Run
from detviz.pipeline.head import Progress

Source = tuple[Path | str, Mapping[str, Any]]
"""A path is a file of detections. A string is a model, which may have settings of its own."""


@contextmanager
def showing_progress(title: str) -> Iterator[Progress]:
    with Bars(console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task(printable(title).replace("[", r"\["), total=1)
        yield lambda share: bars.update(task, completed=share)


def names_of(sources: Sequence[Source]) -> list[str]:
    """Short, and different for two files that are both called best.pt."""
    names = distinct_endings([Path(source) for source, _ in sources])
    return [
        " ".join([name, *(f"{setting}={value}" for setting, value in settings.items())])
        for name, (_, settings) in zip(names, sources, strict=True)
    ]


def load_models(sources: Sequence[Source], inputs: Inputs, labels: Labels | None) -> list[ModelRun | None]:
    """All before any is run, so that a mistake in the second does not wait for the first."""
    models = dict.fromkeys(source for source, _ in sources if isinstance(source, str))
    detectors = {model: load_model(model, inputs.device, labels, inputs.prompt) for model in models}
    if any(settings and isinstance(source, Path) for source, settings in sources):
        raise InputError("A file of detections has no settings to change.")
    if not models:
        inputs.require_model()
    return [
        ModelRun.of(detectors[source], **{**inputs.settings, **settings}) if isinstance(source, str) else None
        for source, settings in sources
    ]


def open_runs(
    whole: Labels, sources: Sequence[Source], inputs: Inputs, confidence: float | None
) -> tuple[Labels, list[Run]]:
    """The labels that are scored, and each run on just those images."""
    if confidence is not None and math.isnan(confidence):
        raise InputError("--confidence must be a number.")
    labels, names = inputs.chosen(whole), names_of(sources)
    files = {source: inputs.detections(source, whole) for source, _ in sources if isinstance(source, Path)}
    if len(files) == 1:  # a model that it is compared with need not run on the other splits
        ((file, results),) = files.items()
        labels, files[file] = one_split(labels, results)
    if any(isinstance(source, str) for source, _ in sources):
        labels, images = with_photos(labels)
        files = {source: results.subset(images) for source, results in files.items()}
    if len(labels.splits) > 1 and not any(labels.split_holding(each.image_index) for each in files.values()):
        labels = labels.noting(f"Scored the splits {', '.join(labels.splits)} together. Choose one with --split.")
    runs = []
    for name, (source, _), model in zip(names, sources, load_models(sources, inputs, labels), strict=True):
        run = _run_model(name, model, labels, inputs) if model else Run.of_file(name, files[Path(source)])
        runs.append(run if confidence is None else run.at(confidence))
    print_notes(dict.fromkeys([*labels.notes, *(note for run in runs for note in run.results.notes)]))
    return labels, runs


def _run_model(name: str, model: ModelRun, labels: Labels, inputs: Inputs) -> Run:
    names = model.detector.info.class_names
    with showing_progress(f"Running {name}") as progress:
        made = model.over(labels, match_classes(names, labels.class_names), progress)
    # As a file would be read, which asks if the labels seem to be of turned photos.
    ends = np.searchsorted(made.pool.image_index[made.nms.kept_rows], np.arange(len(labels.images) + 1))
    found = [made.nms.kept[slice(*ends[image : image + 2])] for image in range(len(labels.images))]
    photos = [image.path for image in labels.images if image.path]
    match_detections(as_if_saved(photos, names, found), labels, replace(inputs.reading, split=None))
    return Run.of_model(name, model, made)
