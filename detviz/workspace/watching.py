"""Finding out what a view depends on, by noting what it reads."""

from typing import Any

from detviz.workspace.workspace import Workspace


class Watched:
    """Stands in for a workspace, and notes each attribute and property that is read through it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._seen: dict[str, object] = {}

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._workspace, name)
        self._seen.setdefault(name, value)
        return value

    def has_changed(self) -> bool:
        """Whether anything that was read since `start_afresh` would now read differently."""
        return any(getattr(self._workspace, name) != value for name, value in self._seen.items())

    def start_afresh(self) -> None:
        self._seen.clear()
