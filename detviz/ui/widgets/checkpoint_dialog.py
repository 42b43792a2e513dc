"""Asking for a model's file."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from detviz.detectors import catalogue


def pick_checkpoint(parent: QWidget, title: str) -> Path | None:
    patterns = " ".join(f"*{suffix}" for suffix in catalogue.CHECKPOINT_SUFFIXES)
    name = QFileDialog.getOpenFileName(parent, title, filter=f"Checkpoints ({patterns})")[0]
    return Path(name) if name else None
