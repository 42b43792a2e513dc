"""Prints every benchmark, or those named, as Markdown tables: python tests/benchmarks/run.py [NAME...]"""

import compileall
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from detviz.process import tune_for_photos, tune_for_torch

NAMES = (
    "bundled",
    "inference",
    "yolo",
    "hugging_face",
    "nms",
    "search",
    "tiles",
    "evaluation",
    "questions",
    "commands",
    "launch",
    "window",
    "dataset_page",
    "scale",
)

if __name__ == "__main__" and len(sys.argv) == 2:
    tune_for_torch()  # as the command does
    tune_for_photos()
    compileall.compile_dir(Path(__file__).parents[2] / "detviz", quiet=1)  # as an install does
    print(f"\n| {sys.argv[1].capitalize().replace('_', ' ')} | detviz | Peer or target |\n| --- | --- | --- |")
    for row in import_module(sys.argv[1]).measure():
        print(f"| {' | '.join(row)} |", flush=True)
elif __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:  # each in a process of its own, so that none warms or clutters the next
        subprocess.run([sys.executable, __file__, name], check=True)
