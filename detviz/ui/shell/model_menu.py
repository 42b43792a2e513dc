"""The button that names the detector in use, and offers the others."""

import sys
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QToolButton

from detviz.datasets.photo_names import distinct_endings
from detviz.detectors import catalogue
from detviz.detectors.assumptions import Assumed, Contradiction, path_beside
from detviz.detectors.huggingface.files import cached_folder, is_hub_name
from detviz.pipeline.head import Progress
from detviz.pipeline.priors import PriorKind
from detviz.ui.shell.assumptions_dialog import AssumptionsDialog
from detviz.ui.widgets.checkpoint_dialog import pick_checkpoint
from detviz.ui.widgets.layout import literal
from detviz.workspace.dataset.class_map import no_common_class
from detviz.workspace.events import Change
from detviz.workspace.jobs import Priority
from detviz.workspace.runner import Runner
from detviz.workspace.workspace import Workspace

_FIRST_PHOTOS = 0.3  # seconds


class ModelButton(QToolButton):
    failed = Signal(str)
    loaded = Signal()

    def __init__(self, workspace: Workspace, device: str | None) -> None:
        super().__init__(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
        self.workspace, self.device = workspace, device
        self.model: Any = None
        """What the detector in use was loaded from."""
        self._precision = workspace.precision
        """That of the last request to load."""
        self._coming: tuple[Any, Assumed | None, str | None] = None, None, None
        self._corrected: Assumed | None = None
        self._files: dict[Path, None] = {}
        """The models that were opened from files, to go back to."""
        self._obstacle = ""
        self.dialog: AssumptionsDialog | None = None
        self.setToolTip("Choose a detector (M)")
        self.setProperty("role", "model")
        self.setFixedWidth(136)
        self.setMenu(QMenu(self, toolTipsVisible=True))
        self.menu().aboutToShow.connect(self._fill)
        workspace.subscribe(self._check_classes)
        workspace.subscribe(self._keep_up)
        self.refresh()

    def choose(self, model: Any, assumptions: Assumed | None = None, prompt: str | None = None) -> None:
        """Load whatever `load_detector` takes. The detector in use stays until the new one is ready."""
        self.workspace.downloads.cancel()
        entry = catalogue.TORCHVISION.get(model) if isinstance(model, str) else None
        if entry and not entry.downloaded:
            self._download(entry)
            return
        if is_hub_name(model) and not cached_folder(model):
            self._download_hosted(model, prompt)
            return
        self._coming, self._precision = (model, assumptions, prompt), self.workspace.precision
        options = {"device": self.device, "precision": self._precision, "assumptions": assumptions}

        def load(progress: Progress) -> Runner | Contradiction:
            try:
                return Runner.load(model, progress, prompt, **options)
            except Contradiction as contradiction:
                return contradiction

        title = f"Loading {Path(model).name}" if isinstance(model, str | PathLike) else "Loading the detector"
        # The first photos are drawn first: a library that they need would wait for torch's, with every thread stopped.
        delay = 0 if "torch" in sys.modules else _FIRST_PHOTOS
        self.workspace.network.submit(
            "model",
            load,
            partial(self._take, model, assumptions),
            title,
            Priority.FIRST,
            self.failed.emit,
            delay=delay,
        )

    def ask_for_checkpoint(self) -> None:
        if checkpoint := pick_checkpoint(self, "Open a checkpoint"):
            self.choose(checkpoint)

    def show_assumptions(self) -> None:
        if (assumed := self._assumptions()) and (model := self.workspace.model):
            # A graph that gives labels does not say how many there are. Where the background is asked, it counts.
            outputs = len(model.class_names) - model.first_label * ("background" not in assumed.values)
            self._ask(Path(self.model), assumed, outputs=None if model.prior is PriorKind.CANDIDATE else outputs)
        else:
            self.workspace.notify("Nothing was assumed: this detector leaves nothing unsaid.")

    def show_file(self) -> None:
        """The detections file, in place of any detector."""
        self.workspace.network.cancel("model")
        self.workspace.downloads.cancel()
        self.model = None
        self.workspace.use_runner(None, keep_settings=self.workspace.runner is None)
        self.loaded.emit()

    def refresh(self) -> None:
        model, file = self.workspace.model, self.workspace.dataset.detections_file
        title = model.title if model else file.path.name if file else "Detector"
        self.setText(
            f"{literal(self.fontMetrics().elidedText(title, Qt.TextElideMode.ElideMiddle, self.width() - 36))}  ▾"
        )

    def _check_classes(self, change: Change) -> None:
        if change & (Change.MODEL | Change.DATASET) and (obstacle := no_common_class(self.workspace)) != self._obstacle:
            self.workspace.withdraw(self._obstacle.__eq__)
            self._obstacle = obstacle
            if obstacle:
                self.workspace.notify(obstacle)

    def _keep_up(self, change: Change) -> None:
        """Load the detector again for another precision, or because its files have changed."""
        workspace, runner = self.workspace, self.workspace.runner
        changed = runner.changed_files() if runner and Change.WEIGHTS in change else []
        if not changed and workspace.precision == self._precision:
            return
        self._precision = workspace.precision
        if workspace.network.has("model"):
            self.choose(*self._coming)
        elif isinstance(self.model, str | PathLike) and not workspace.downloads.has("model"):
            is_overruled = path_beside(Path(self.model).absolute()) in changed
            self.choose(self.model, None if is_overruled else self._corrected)

    def _download(self, entry: catalogue.Pretrained) -> None:
        from detviz.detectors.download import fetch  # urllib is slow to import

        title = f"Downloading {entry.name} ({entry.megabytes:.0f} MB)"
        self.workspace.downloads.submit(
            "model", partial(fetch, entry), lambda _: self.choose(entry.name), title, failed=self.failed.emit
        )

    def _download_hosted(self, name: str, prompt: str | None) -> None:
        def download(progress: Progress) -> Path:
            from detviz.detectors.huggingface.download import fetch  # slow to import

            return fetch(name, progress)

        def load(folder: Path) -> None:
            self.choose(name if cached_folder(name) else folder, prompt=prompt)  # as one that has no processor is

        entry = catalogue.HUGGING_FACE.get(name)
        title = f"Downloading {name}" + (f" ({entry.megabytes:.0f} MB)" if entry else "")
        self.workspace.downloads.submit("model", download, load, title, failed=self.failed.emit)

    def _assumptions(self) -> Assumed | None:
        runner = self.workspace.runner
        return runner.detector.assumptions if runner and isinstance(self.model, str | PathLike) else None

    def _take(self, model: Any, corrected: Assumed | None, outcome: Runner | Contradiction) -> None:
        if isinstance(outcome, Contradiction):
            self.failed.emit(str(outcome))
            self._ask(outcome.checkpoint, outcome.assumptions, f"Its shapes say otherwise: {outcome.reason}.")
            return
        is_same, before = model == self.model, self._assumptions()
        if not is_same:
            self.workspace.withdraw(lambda notice: notice.startswith("Assumed for "))
        self.model, self._corrected = model, corrected
        self._files |= dict.fromkeys(filter(None, [outcome.path]))
        if self._precision != outcome.detector.precision:
            if isinstance(model, str | PathLike):
                self.workspace.notify(
                    "detviz has no fast bfloat16 for this detector on this hardware, so it stays in float32."
                )
            self._precision = self.workspace.precision = outcome.detector.precision
        self.workspace.use_runner(outcome, keep_settings=is_same)
        if corrected is None and (assumed := self._assumptions()) and not (is_same and assumed == before):
            self.workspace.notify(
                f"Assumed for {Path(model).name}: {assumed.summary}. Model › Assumptions corrects them."
            )
        self.workspace.notify(*outcome.detector.notes)
        self.loaded.emit()

    def _ask(self, checkpoint: Path, assumed: Assumed, problem: str = "", outputs: int | None = None) -> None:
        labels = self.workspace.dataset.labels
        self.dialog = AssumptionsDialog(
            self.window(), checkpoint, assumed, () if labels is None else labels.class_names, problem, outputs
        )
        self.dialog.corrected.connect(partial(self._correct, checkpoint))
        self.dialog.open()

    def _correct(self, checkpoint: Path, assumed: Assumed) -> None:
        self.workspace.withdraw(lambda notice: checkpoint.name in notice)
        self.choose(checkpoint, assumed)

    def _fill(self) -> None:
        menu, file = self.menu(), self.workspace.dataset.detections_file
        menu.clear()
        menu.addAction("Bundled, trained on PASCAL VOC").setEnabled(False)
        for entry in catalogue.ENTRIES.values():
            if entry is next(iter(catalogue.TORCHVISION.values())):
                menu.addSeparator()
                menu.addAction("From torchvision, trained on COCO").setEnabled(False)
            if entry is next(iter(catalogue.HUGGING_FACE.values())):
                menu.addSeparator()
                menu.addAction("From Hugging Face").setEnabled(False)
            detail = ""
            if isinstance(entry, catalogue.Hosted):
                detail = f"{entry.trait} · {entry.megabytes:.0f} MB{'' if entry.downloaded else ' to download'}"
            if isinstance(entry, catalogue.Pretrained):
                detail = f"AP {entry.box_ap:.1f} · {entry.megabytes:.0f} MB{'' if entry.downloaded else ' to download'}"
            action = menu.addAction(f"{entry.title}\t{detail}", lambda name=entry.name: self.choose(name))  # type: ignore[misc]
            action.setToolTip(entry.summary)
            action.setCheckable(True)
            action.setChecked(entry.name == self.model)
        menu.addSeparator()
        for path, name in zip(self._files, distinct_endings(list(self._files)), strict=True):
            action = menu.addAction(literal(name), partial(self.choose, path))
            action.setCheckable(True)
            action.setChecked(self.workspace.runner is not None and self.workspace.runner.path == path)
        menu.addAction("Your checkpoint…", self.ask_for_checkpoint)
        if self._assumptions():
            menu.addAction("Assumptions…", self.show_assumptions)
        if file:
            menu.addAction(f"Detections in {literal(file.path.name)}", self.show_file)
