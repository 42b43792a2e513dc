"""Carries preferences from one launch to the next, and settings from one opening of some data to the next."""

from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from detviz.detectors import catalogue
from detviz.detectors.huggingface.files import files_of, is_hub_name
from detviz.workspace.events import Change
from detviz.workspace.preferences import Preferences, settings_file
from detviz.workspace.tuning import Data, DetectorTuning, StoredTuning, Tuning
from detviz.workspace.workspace import Workspace


class Memory:
    """Settings stay while any of the photos that they were set on is open, and come back with those photos."""

    def __init__(self, workspace: Workspace, uses_file: bool) -> None:
        self._workspace, self._uses_file = workspace, uses_file
        loaded = Preferences.load() if uses_file else None
        self.preferences = loaded or Preferences(tour_seen=True)
        self._data, self._tuning, self._model = Data(), Tuning(), ""
        self._waiting: StoredTuning | None = None
        """This data's, for a detector that has yet to load."""
        self._tuned: list[tuple[Data, StoredTuning]] = []
        workspace.subscribe(self._follow)
        if uses_file and loaded is None:
            workspace.notify(
                f"{settings_file()} is from a later release, or damaged. It is left as it is, so this window's "
                "settings will not be kept. Delete it to start afresh."
            )

    def last_model(self) -> str:
        """The detector last used, unless it is gone or would have to be downloaded."""
        name = self.preferences.model
        if name and files_of(name):
            return name
        file = catalogue.TORCHVISION[name].path if name in catalogue.TORCHVISION else Path(name)
        return name if name in catalogue.BUNDLED or file.is_file() else catalogue.DEFAULT

    def store(self) -> None:
        self._put_away()
        if self._uses_file:
            self.preferences.save(self._tuned)

    def _follow(self, change: Change) -> None:
        workspace = self._workspace
        if Change.DATASET in change and not self._data.is_in(workspace.dataset):
            self._change_data()
        elif change & (Change.THRESHOLDS | Change.DATASET) and (tuning := workspace.tuning) != self._tuning:
            self._data, self._tuning = Data.of(workspace.dataset), tuning

    def _change_data(self) -> None:
        workspace, had_data = self._workspace, bool(self._data.keys)
        self._put_away()
        self._data = Data.of(workspace.dataset)
        stored = self.preferences.tuning_for(self._data)
        self._waiting = None
        if stored and not (stored.model and stored.model == self._model):
            self._waiting = stored
            workspace.tune(replace(stored.tuning, detector=DetectorTuning()))
        elif stored or had_data:  # what was set in an empty window is for the data that comes next
            workspace.tune(stored.tuning if stored else Tuning())

    def _put_away(self) -> None:
        if not self._data.keys:
            return
        tuning, model = self._tuning, self._model
        if self._waiting and tuning.detector == DetectorTuning():
            tuning, model = replace(tuning, detector=self._waiting.tuning.detector), self._waiting.model
        if tuning != Tuning() or self.preferences.tuning_for(self._data):
            self._tuned.append((self._data, self._data.stored(tuning, model)))
            self.preferences.keep(*self._tuned[-1])

    def take_model(self, model: object) -> None:
        """A detector has loaded, or the detections file has taken its place."""
        workspace, name = self._workspace, _name_of(model)
        self.preferences.model = name or self.preferences.model
        file = workspace.dataset.detections_file if workspace.shows_file else None
        self._model = _name_of(file.path) if file else name
        if self._waiting and self._model and self._waiting.model == self._model:
            waiting, self._waiting = self._waiting, None
            workspace.tune(replace(workspace.tuning, detector=waiting.tuning.detector))


def _name_of(model: object) -> str:
    """Empty for a live model, which cannot be told from the next."""
    if isinstance(model, str) and (model in catalogue.ENTRIES or is_hub_name(model)):
        return model
    return str(Path(model).absolute()) if isinstance(model, str | PathLike) else ""
