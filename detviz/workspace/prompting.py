"""The phrases of a detector that takes words. Other phrases make another detector, on the same network."""

from functools import partial

from detviz.detectors.capabilities import HasPrompt
from detviz.detectors.prompts import labelled_classes
from detviz.errors import InputError
from detviz.pipeline.phrases import phrases_of
from detviz.workspace.events import Change
from detviz.workspace.runner import Runner
from detviz.workspace.workspace import Workspace

_JOB = "prompt"


class Prompting:
    """Until the user gives words, a detector looks for the labelled classes. Typed words stay for the next detector."""

    def __init__(self, workspace: Workspace) -> None:
        self.problem = ""
        self._workspace = workspace
        self._chosen: tuple[str, ...] = ()
        self._typed: tuple[str, ...] = ()
        self._made: Runner | None = None
        self._labels_source: object = None
        workspace.subscribe(self._follow)

    @property
    def _runner(self) -> Runner | None:
        """The words belong to the detector itself, also while it runs on tiles."""
        return self._workspace.runner and self._workspace.runner.tiled(None)

    @property
    def phrases(self) -> tuple[str, ...]:
        """Those in force. None at all for a detector with fixed classes."""
        runner = self._runner
        return runner.detector.info.class_names if runner and isinstance(runner.detector, HasPrompt) else ()

    @property
    def is_typed(self) -> bool:
        """Whether the phrases are the user's typing, or will be in a moment."""
        return bool(self._typed)

    def type(self, text: str, delay: float = 0.0) -> None:
        """Phrases with commas between them. While there are none, the last ones stay."""
        self._workspace.compute.cancel(_JOB)
        try:
            self._chosen = self._typed = phrases_of(text)
        except InputError as error:
            self._fail(str(error) if text.replace(",", "").strip() else "")
            return
        self._fail("")
        self._ask(self._chosen, delay)

    def _follow(self, change: Change) -> None:
        workspace, runner = self._workspace, self._runner
        is_new = Change.MODEL in change and runner is not self._made
        if is_new:
            workspace.compute.cancel(_JOB)
            self._made, self.problem = runner, ""
        if runner is None or not isinstance(runner.detector, HasPrompt):
            return
        if is_new and runner.detector.is_prompted:
            self._chosen, self._typed = self.phrases, ()
        labels = workspace.dataset.labels
        source = None if labels is None else labels.source  # an edit to the labels leaves the phrases alone
        if is_new or (source != self._labels_source and not self._chosen):
            self._labels_source = source
            self._ask(self._chosen or labelled_classes(labels) or self.phrases)

    def _ask(self, phrases: tuple[str, ...], delay: float = 0.0) -> None:
        workspace, runner = self._workspace, self._runner
        workspace.compute.cancel(_JOB)
        if runner and phrases != self.phrases:
            # Not on the network's thread, which may be a second into some other photo.
            work = partial(runner.prompted, phrases, workspace.photo)
            workspace.compute.submit(_JOB, lambda _: work(), self._take, failed=self._fail, delay=delay)

    def _take(self, runner: Runner) -> None:
        workspace, before = self._workspace, self.phrases
        self._made = runner
        workspace.use_runner(runner, keep_settings=True)
        new = [label for label, phrase in enumerate(self.phrases) if phrase not in before]
        if self._typed and new and workspace.replay and (output := workspace.replay.trace.phrases):
            workspace.select_source(int(output.logits[:, new[-1]].argmax()), new[-1])

    def _fail(self, message: str) -> None:
        self.problem = f"{message[0].upper()}{message[1:]}." if message else ""
        self._workspace.announce(Change.NOTICES)
