"""The rules of docs/architecture.md that import-linter cannot hold."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import detviz

PACKAGE = Path(detviz.__file__).parent
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def test_no_family_is_named_outside_the_detectors_and_their_training():
    family = re.compile(r"r-?cnn|(?<!keras-)retina_?net|fcos|\bssd|\bdetr|\bowl", re.IGNORECASE)
    allowed = ("detectors/", "training/", "cli/train.py")
    assert [name for name, text in SOURCES.items() if family.search(text) and not name.startswith(allowed)] == []


def test_no_modules_import_one_another_in_a_loop():
    """Imports inside functions, and those for type checking alone, count too."""
    graph = grimp.build_graph("detviz", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(SOURCES)
