"""What is open, set and selected. Views read it, and change it through its methods alone."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detviz.datasets.changes import row_of
from detviz.datasets.tables import ImageEntry
from detviz.evaluation.confidence import ClassConfidences
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.scoring import Scoring
from detviz.ops.boxes import iou
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import NmsResult
from detviz.pipeline.settings import PARAMETERS, Settings
from detviz.pipeline.trace import Replay, Trace
from detviz.workspace.dataset_run import DatasetRun
from detviz.workspace.events import Change
from detviz.workspace.jobs import Deliver, Job, Priority, Worker
from detviz.workspace.labelling.editor import Editor
from detviz.workspace.open_dataset import Dataset, Photo
from detviz.workspace.photo_filter import PhotoFilter
from detviz.workspace.photo_matching import MatchedDetections, Objects, PhotoMatcher
from detviz.workspace.runner import Runner
from detviz.workspace.selection import Selection, best_label, opening_selection
from detviz.workspace.setup import Setup
from detviz.workspace.summaries import SummaryCache
from detviz.workspace.tuning import USUAL_CONFIDENCE, USUAL_MATCH_IOU, DetectorTuning, Tuning

STOPPED = "Stopped. Choose Run again from the Model menu, or press F5."
NOT_IN_FILE = "The file has no detections for this photo: it is of another split, or the labels do not list it."
REST = 0.08  # seconds without a move, after which a drag counts as resting


class Workspace:
    """Belongs to one thread. Slow work goes to its workers, whose results come back through `deliver`."""

    def __init__(self, deliver: Deliver) -> None:
        self.network = Worker("network", deliver, self.notify)
        self.files = Worker("files", deliver, self.notify)
        self.compute = Worker("compute", deliver, self.notify)
        self.downloads = Worker("downloads", deliver, self.notify)
        self.clock = Worker("clock", deliver, self.notify)
        """Only waits, so that no slow job holds up what is put off for a moment."""
        self.dataset = Dataset()
        self.runner: Runner | None = None
        """None while a detector loads, and when the detections come from a file."""
        self.settings = Settings()
        self.input_size: int | None = None
        self.precision = "float32"
        """That which detectors are to be loaded in."""
        self.confidence = USUAL_CONFIDENCE
        self.match_iou = USUAL_MATCH_IOU
        self.filter = PhotoFilter()
        self.protocol = "coco"
        self.cap: int | None = None
        """COCO's limit on the detections of one photo and class that count; None for its usual 100."""
        self.textbook = False
        """Whether views show the textbook's form of a method, where the model's differs. No result depends on it."""
        self.current: ImageEntry | None = None
        self.photo: Photo | None = None
        self.replay: Replay | None = None
        self.selection = Selection()
        self.obstacle = ""
        """Why the current photo has no results, where that is not a matter of waiting."""
        self.notices: list[str] = []
        self.versions: Mapping[Hashable, Hashable] = {}
        """Of the photos' files that were looked at last; None for one that is gone."""
        self.dataset_run = DatasetRun(
            lambda: self.setup,
            self.network,
            self.compute,
            SummaryCache(),
            changed=lambda: self.announce(Change.METRICS),
            skipped=lambda message: self.notify(f"Left out of the figures: {message}"),
        )
        self.editor = Editor(self)
        self._matcher = PhotoMatcher()
        self._moved_at = -REST
        self._kept_box: np.ndarray | None = None
        self._subscribers: list[Callable[[Change], object]] = []

    def subscribe(self, subscriber: Callable[[Change], object]) -> None:
        self._subscribers.append(subscriber)

    def announce(self, change: Change) -> None:
        if Change.THRESHOLDS in change:
            self._moved_at = time.monotonic()
        for subscriber in self._subscribers:
            subscriber(change)

    def notify(self, *messages: str) -> None:
        self.notices += [message for message in dict.fromkeys(messages) if message not in self.notices]
        self.announce(Change.NOTICES)

    def withdraw(self, is_outdated: Callable[[str], bool]) -> None:
        self.notices = [notice for notice in self.notices if not is_outdated(notice)]
        self.announce(Change.NOTICES)

    def close(self) -> None:
        self._subscribers.clear()
        for worker in self._workers:
            worker.cancel()
        for worker in self._workers:
            worker.close()

    @property
    def _workers(self) -> tuple[Worker, ...]:
        return self.network, self.files, self.compute, self.downloads, self.clock

    @property
    def idle(self) -> bool:
        return all(worker.idle for worker in self._workers)

    @property
    def until_rest(self) -> float:
        """The delay for small jobs that would slow the frames of a drag."""
        return max(0, self._moved_at + REST - time.monotonic())

    def at_rest(self, key: str, call: Callable[[], object]) -> None:
        """Now, or once a drag rests: for reshuffling lists, which nobody could read at the hand's pace."""
        if delay := self.until_rest:
            self.clock.submit(key, _ignore, lambda _: call(), delay=delay)
        else:
            self.clock.cancel(key)
            call()

    @property
    def activity(self) -> Job | None:
        """The running job that is worth showing."""
        return next(
            (job for worker in self._workers if (job := worker.running) and job.title and not job.cancelled), None
        )

    @property
    def model(self) -> ModelInfo | None:
        return self.runner.detector.info if self.runner else None

    @property
    def shows_file(self) -> bool:
        """Whether the detections come from a file, in place of a detector."""
        return self.runner is None and self.dataset.results is not None

    @property
    def usual_protocol(self) -> str:
        return "coco" if self.dataset.labels is None else self.dataset.labels.usual_protocol

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.protocol, self.match_iou, self.cap if self.protocol == "coco" else None)

    @property
    def setup(self) -> Setup:
        return Setup(
            self.dataset, self.runner, self.input_size, self.settings, self.scoring, self.confidence, self.filter
        )

    @property
    def metrics(self) -> Metrics | None:
        return self.dataset_run.metrics

    @property
    def trace(self) -> Trace | None:
        return self.replay.trace if self.replay else None

    @property
    def proposals(self) -> NmsResult | None:
        return self.replay.proposals if self.replay else None

    @property
    def objects(self) -> Objects | None:
        """The current photo's labelled objects; None if it has no labels."""
        return self._matcher.objects(self.dataset, self.photo.key, self.model) if self.photo else None

    @property
    def matched(self) -> MatchedDetections | None:
        """The current photo's detections, matched with its objects."""
        if self.photo is None:
            return None
        if self.runner and self.replay is None:
            return None
        own = self.confidence if isinstance(self.confidence, ClassConfidences) else None
        return self._matcher.matched(self.dataset, self.photo.key, self.replay, self.scoring, own)

    # Photos

    def set_dataset(self, dataset: Dataset, show: Hashable | None = None) -> None:
        """Stay on the current photo if it is still there, unless `show` gives the key of another."""
        was_usual, selected = self.protocol == self.usual_protocol, self.editor.selected
        place, self.dataset = self.index, dataset if dataset.photos else replace(dataset, class_overrides={})
        if was_usual:
            self.protocol = self.usual_protocol
        if show not in dataset.index_of:
            show = self.current.key if self.current else None
        if self.selection.truth is not None and self.photo:  # a save may bring in other programs' changes to the rows
            self.selection = replace(self.selection, truth=row_of(selected, self.editor.sheet) if selected else None)
        self.announce(Change.DATASET | Change.RESULTS)
        self.go_to(dataset.index_of.get(show, min(place or 0, len(dataset.photos) - 1)))
        self.dataset_run.update()

    @property
    def index(self) -> int | None:
        return self.dataset.index_of.get(self.current.key) if self.current else None

    def go_to(self, index: int, near: np.ndarray | None = None, truth: int | None = None) -> None:
        """Show a photo, with the box at `near` and the labelled object `truth` selected."""
        entry = self.dataset.photos[index] if 0 <= index < len(self.dataset.photos) else None
        if entry and self.current and entry.key == self.current.key:
            self.current = entry
            if near is not None or truth is not None:
                self.selection, self._kept_box = Selection(truth=truth), near
                self._open_selection()
                self.announce(Change.SELECTION)
            return
        self._show(entry, near, truth)

    def _show(self, entry: ImageEntry | None, near: np.ndarray | None, truth: int | None) -> None:
        self.current, self.photo, self.replay, self.obstacle = entry, None, None, ""
        self.selection, self._kept_box = Selection(truth=truth), near
        self.files.cancel("photo")
        self._cancel_photo_work()
        if entry:
            dataset = self.dataset
            self.files.submit(
                "photo",
                lambda _: Photo.read(entry) if entry.path else dataset.blank_photo(entry),
                self._take_photo,
                priority=Priority.FIRST,
                failed=self._obstruct,
            )
        self.announce(Change.PHOTO | Change.RESULTS | Change.SELECTION)

    def _take_photo(self, photo: Photo) -> None:
        self.photo = photo
        self.announce(Change.PHOTO | Change.RESULTS)
        self._trace()
        self._open_selection()
        self.take_versions({photo.key: photo.version})

    def swap_photo(self, photo: Photo) -> None:
        """Other pixels for the current photo. The last results stay until the new ones have come."""
        self.photo = photo
        self.announce(Change.RESULTS)
        self._trace()

    def read_photo_again(self) -> None:
        self._show(self.current, None, self.selection.truth)

    def is_outdated(self, key: Hashable, version: Hashable) -> bool:
        return self.versions.get(key, version) != version

    def take_versions(self, versions: Mapping[Hashable, Hashable]) -> None:
        self.versions = versions
        self.dataset_run.drop_outdated(versions)
        self.announce(Change.FILES)

    def _obstruct(self, message: str) -> None:
        self._keep_selected_object()
        self.obstacle, self.replay = message, None
        self.announce(Change.RESULTS)

    # The detector

    def use_runner(self, runner: Runner | None, keep_settings: bool = False) -> None:
        """Switch detector, keeping the photo and the selected object. None shows the detections file instead."""
        own = DetectorTuning(tile=runner.detector.info.tile if runner else None)
        self._switch(runner, self.tuning.detector if keep_settings else own)

    def _switch(self, runner: Runner | None, tuning: DetectorTuning) -> None:
        self._keep_selected_object()
        self._cancel_photo_work()
        self.runner, self.replay = runner and runner.tiled(tuning.tile), None
        self._tune_detector(tuning)
        self.obstacle = self.obstacle if self.photo is None else ""
        self.dataset_run.forget()
        self.announce(Change.MODEL | Change.RESULTS | Change.THRESHOLDS | Change.SELECTION | Change.METRICS)
        self._trace()
        self._open_selection()
        self.dataset_run.update()

    def cancel(self) -> None:
        """Stop any download, and the network's work until `resume`."""
        # While a new input size is on its way, the replay is still that of the old one.
        lacks_results = self.replay is None or self.network.has("trace")
        self.downloads.cancel()
        if self.network.idle:
            return
        self.network.cancel()
        self.dataset_run.pause()
        self.announce(Change.METRICS)
        if lacks_results and not self.shows_file and self.current and not self.obstacle:
            self._obstruct(STOPPED)

    def resume(self) -> None:
        if self.photo:
            self.obstacle = ""
            self._trace()
        self.dataset_run.resume()
        self.announce(Change.METRICS)

    def _cancel_photo_work(self) -> None:
        for key in ("trace", "head", "ahead"):
            self.network.cancel(key)

    def _trace(self) -> None:
        runner, photo, size = self.runner, self.photo, self.input_size
        if runner is None or photo is None:
            return
        if photo.pixels is None:
            self._obstruct(f"{photo.entry.name}: the labels name this photo, but it was not found.")
        elif (trace := runner.cached(photo, size)) is not None:
            self.network.cancel("trace")
            self._take_trace(trace)
        else:
            title = f"Running {runner.detector.info.title} on {photo.entry.name}"
            self.network.submit(
                "trace",
                lambda progress: runner.trace(photo.entry, size, progress, photo),
                self._take_trace,
                title,
                failed=self._obstruct,
            )

    def _take_trace(self, trace: Trace) -> None:
        self._keep_selected_object()
        self.network.cancel("head")
        self.obstacle = ""
        self._replay(trace)
        self._open_selection()
        runner, size, following = self.runner, self.input_size, self.dataset.photos[(self.index or 0) + 1 :][:1]
        if runner and following and following[0].path:
            self.network.submit(
                "ahead",
                lambda progress: runner.trace(following[0], size, progress),
                _ignore,
                "",
                Priority.SOON,
                _ignore,
            )

    def _replay(self, trace: Trace) -> None:
        self.replay = trace.replay(self.settings, after=self.replay, wait=False)
        self._run_head()
        self.announce(Change.RESULTS)

    def _run_head(self) -> None:
        """Score, in the background, new proposals and a selected source that is not a proposal."""
        replay, source = self.replay, self.selection.source
        if replay is None or replay.proposals is None or (head := replay.trace.region_head) is None:
            return
        if not replay.complete or (source is not None and not head.is_scored(source)):
            sources = replay.proposals.kept.sources
            self.network.submit(
                "head",
                lambda progress: head.run(sources if source is None else np.union1d(sources, [source]), progress),
                lambda _: self._take_head(replay.trace),
                "Scoring new regions",
                delay=REST,
            )

    def _take_head(self, trace: Trace) -> None:
        self._replay(trace)
        if self.replay and self.selection.source is not None and self.selection.label is None:
            self.select(replace(self.selection, label=best_label(self.replay, self.selection.source)))

    # Thresholds

    def change(self, **settings: Any) -> None:
        self.settings = replace(self.settings, **settings)
        if self.replay:
            self._replay(self.replay.trace)
        self._thresholds_moved()

    def set_input_size(self, size: int | None) -> None:
        self.input_size = size
        self._trace()
        self._thresholds_moved()

    def set_tile(self, tile: int | None) -> None:
        """Run the detector on tiles of this size, or for None on whole photos."""
        if self.runner and tile != self.runner.detector.info.tile:
            tuning = self.tuning.detector
            kept = {name: value for name, value in tuning.settings.items() if not PARAMETERS[name].reruns}
            self._switch(self.runner, DetectorTuning(tuning.input_size, kept, tuning.confidence, tile))

    def set_confidence(self, confidence: float) -> None:
        is_by_class = isinstance(confidence, ClassConfidences) or isinstance(self.confidence, ClassConfidences)
        self.confidence = confidence
        self.announce(Change.THRESHOLDS | Change.RESULTS if is_by_class else Change.THRESHOLDS)

    def set_filter(self, filter: PhotoFilter) -> None:
        if filter != self.filter:
            self.filter = filter
            self._thresholds_moved()

    def set_match_iou(self, iou: float) -> None:
        self.match_iou = iou
        self._thresholds_moved()

    def set_protocol(self, protocol: str, cap: int | None = None) -> None:
        self.protocol, self.cap = protocol, cap
        self._thresholds_moved()

    def set_precision(self, precision: str) -> None:
        self.precision = precision
        self.announce(Change.THRESHOLDS)

    @property
    def tuning(self) -> Tuning:
        """Every setting that is off its default."""
        model = self.model
        usual = vars(model.defaults if model else Settings())
        detector = DetectorTuning(
            _unless(model and model.input_size, self.input_size),
            {name: value for name, value in vars(self.settings).items() if value != usual[name]},
            _unless(model.confidence if model else USUAL_CONFIDENCE, float(self.confidence)),
            model.tile if model else None,
            dict(self.confidence.by_class) if isinstance(self.confidence, ClassConfidences) else {},
        )
        protocol, is_halved = _unless(self.usual_protocol, self.protocol), self.precision == "bfloat16"
        return Tuning(detector, self.match_iou, protocol, self.cap, "bfloat16" if is_halved else "float32")

    def set_textbook(self, textbook: bool) -> None:
        self.textbook = textbook
        self.announce(Change.THRESHOLDS)

    def reset(self) -> None:
        """Every setting back to its default."""
        self.tune(Tuning())

    def tune(self, tuning: Tuning) -> None:
        """Set everything at once, so that no figure is worked out half-way."""
        self.match_iou, self.cap, self.precision = tuning.match_iou, tuning.cap, tuning.precision
        self.protocol = tuning.protocol or self.usual_protocol
        if self.model and self.model.tile != tuning.detector.tile:
            self._switch(self.runner, tuning.detector)
        size = self.input_size
        self._tune_detector(tuning.detector)
        self.change()
        if size != self.input_size:
            self._trace()

    def _tune_detector(self, tuning: DetectorTuning) -> None:
        model = self.model
        settings, confidence = (model.defaults, model.confidence) if model else (Settings(), USUAL_CONFIDENCE)
        self.settings, self.input_size = replace(settings, **tuning.settings), tuning.input_size
        self.confidence = confidence if tuning.confidence is None else tuning.confidence
        if tuning.class_confidences:
            self.confidence = ClassConfidences(self.confidence, tuning.class_confidences)

    def _thresholds_moved(self) -> None:
        self.announce(Change.THRESHOLDS)
        # An empty job that holds the network back from the other photos while the hand moves.
        self.network.submit("rest", _ignore, _ignore, priority=Priority.SOON, delay=2 * REST)
        self.dataset_run.update()

    # The selection

    def select(self, selection: Selection) -> None:
        self.selection = selection
        self._run_head()
        self.announce(Change.SELECTION)

    def select_source(self, source: int, label: int | None = None) -> None:
        """Without a label, the source's best class."""
        self.select(Selection(source, best_label(self.replay, source) if label is None and self.replay else label))

    def select_drawn(self, box: np.ndarray) -> None:
        self.select(replace(self.selection, drawn=box, truth=None))

    def selected_box(self) -> np.ndarray | None:
        return self.selection.box(self.objects, self.replay or self.matched)

    def selected_region(self) -> np.ndarray | None:
        return self.selection.region(self.replay)

    def _keep_selected_object(self) -> None:
        """Sources mean nothing in another trace, so the selection is carried over as a place on the photo."""
        if self.selection.source is not None:
            self._kept_box = self.selected_box()
            self.selection = replace(self.selection, source=None, label=None)

    def _open_selection(self) -> None:
        if self.selection.source is not None:
            return
        if self.replay:
            source, label = opening_selection(self.replay, self._kept_box)
            label = best_label(self.replay, source) if label is None and source is not None else label
        elif (matched := self.matched) and len(matched.found):
            row = 0 if self._kept_box is None else int(iou(matched.found.boxes, self._kept_box).argmax())
            source, label = int(matched.found.sources[row]), int(matched.found.labels[row])
        else:
            return
        self.select(replace(self.selection, source=source, label=label))


def _unless(default: object, value: Any) -> Any:
    return None if value == default else value


def _ignore(_: object) -> None:
    """Work done ahead reports nothing: its errors show when the user gets there."""
