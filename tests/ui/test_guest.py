"""detviz inside someone else's program."""

import os
import subprocess
import sys

HOST = """
import gc, os, sys

def state():
    return gc.isenabled(), gc.get_freeze_count(), list(gc.callbacks), sys.getswitchinterval(), sys.excepthook

class Watching:
    "Any module that is imported must be the real one."
    def find_spec(self, name, path, target):
        for each in ("torch._dynamo.utils", "cuda.bindings"):
            assert each not in sys.modules or sys.modules[each].__spec__, each

before = state()
sys.meta_path.insert(0, Watching())
import detviz
window = detviz.show(screenshot=sys.argv[1], device="cpu")
assert window.workspace.replay
assert state() == before, (state(), before)
assert not {"GOMP_SPINCOUNT", "QT_QPA_PLATFORM"} & set(os.environ)
"""


def test_showing_a_window_leaves_the_program_as_it_was(tmp_path):
    unset = ("GOMP_SPINCOUNT", "QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    command = [sys.executable, "-c", HOST, tmp_path / "window.png"]
    subprocess.run(command, env=environment | {"XDG_CACHE_HOME": str(tmp_path)}, check=True, timeout=180)
