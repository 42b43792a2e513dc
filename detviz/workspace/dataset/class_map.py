"""The match of the detector's class names with the labels', and the user's corrections to it."""

from collections.abc import Mapping
from dataclasses import replace

from detviz.datasets.notes import listed
from detviz.detectors.capabilities import HasPrompt
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.photo_matching import class_mapping
from detviz.workspace.revising import revise_dataset
from detviz.workspace.workspace import Workspace

Targets = Mapping[str, str | None]
"""The detector's names → the labels', or None for a class whose detections are left out."""


def targets_of(workspace: Workspace) -> Targets:
    dataset, model = workspace.dataset, workspace.model
    of_the_file = {} if dataset.results is None else dataset.results.class_mapping
    targets = class_mapping(dataset, model).by_name() if model else of_the_file
    sources = targets.keys() & model.class_names[model.first_label :] if model else targets
    return {source: targets[source] for source in sorted(sources, key=lambda name: (name.casefold(), name))}


def no_common_class(workspace: Workspace) -> str:
    """What to do where the detector has none of the labelled classes, so that nothing counts. Otherwise empty."""
    dataset, runner = workspace.dataset, workspace.runner
    if runner is None or dataset.labels is None or not len(dataset.labels):
        return ""
    if isinstance(runner.detector, HasPrompt):  # looking for something that has no labels is what words are for
        return ""
    model, assumed = runner.detector.info, runner.detector.assumptions
    if (class_mapping(dataset, model).targets >= 0).any():
        return ""
    if assumed and assumed.values.get("class_names") == ():
        return f"Nothing counts until the classes of {model.title} have names. Give them in Model › Assumptions."
    return (
        f"{model.title} has none of the labelled classes ({listed(dataset.labels.class_names, 3)}), so nothing counts. "
        "Drop your own checkpoint here, or match the classes on the Dataset page (D), under Mapping."
    )


class Corrections:
    """A detections file is read again for each, so one may be asked for while the last is still under way."""

    _JOB = "class mapping"

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._wanted: Targets = {}

    def send(self, source: str, target: str | None) -> None:
        before = self._wanted if self._workspace.files.has(self._JOB) else self._workspace.dataset.class_overrides
        self._apply({**before, source: target})

    def clear(self) -> None:
        self._apply({})

    def _apply(self, overrides: Targets) -> None:
        workspace, self._wanted = self._workspace, overrides

        def match(dataset: Dataset) -> Dataset:
            return replace(dataset, class_overrides=overrides).with_detections_again()

        def withdraw_old_notes(before: Dataset) -> None:
            if before.results is not None and (results := workspace.dataset.results) is not None:
                workspace.withdraw((set(before.results.notes) - set(results.notes)).__contains__)

        revise_dataset(workspace, self._JOB, match, "Matching the classes", withdraw_old_notes)
