"""The rules of docs/architecture.md that import-linter cannot hold."""

import re
from pathlib import Path

import detviz

PACKAGE = Path(detviz.__file__).parent
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def test_no_family_is_named_outside_the_detectors_and_their_training():
    family = re.compile(r"r-?cnn|retina_?net|fcos|\bssd", re.IGNORECASE)
    allowed = ("detectors/", "training/", "cli/train.py")
    assert [name for name, text in SOURCES.items() if family.search(text) and not name.startswith(allowed)] == []
