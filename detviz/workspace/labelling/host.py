"""What editing and saving labels need from the workspace, which owns the editor."""

from collections.abc import Callable
from typing import Protocol

from detviz.pipeline.model import ModelInfo
from detviz.workspace.open_dataset import Photo
from detviz.workspace.photo_matching import MatchedDetections, Objects
from detviz.workspace.revising import DatasetHolder
from detviz.workspace.selection import Selection


class EditorHost(DatasetHolder, Protocol):
    photo: Photo | None
    selection: Selection
    confidence: float
    match_iou: float
    notices: list[str]

    @property
    def index(self) -> int | None: ...
    @property
    def model(self) -> ModelInfo | None: ...
    @property
    def objects(self) -> Objects | None: ...
    @property
    def matched(self) -> MatchedDetections | None: ...
    def select(self, selection: Selection) -> None: ...
    def notify(self, *messages: str) -> None: ...
    def withdraw(self, is_outdated: Callable[[str], bool]) -> None: ...
