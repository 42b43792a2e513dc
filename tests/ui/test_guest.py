"""detviz inside someone else's program."""

import os
import shutil
import subprocess
import sys

import pytest
from PySide6.QtCore import QLibraryInfo

HOST = """
import gc, os, sys
from PIL import Image

def state():
    pillow = Image.MAX_IMAGE_PIXELS, Image.core.get_block_size()
    return gc.isenabled(), gc.get_freeze_count(), list(gc.callbacks), sys.getswitchinterval(), sys.excepthook, pillow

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


@pytest.mark.skipif(sys.platform != "linux", reason="opencv-python brings a Qt on Linux only")
def test_qt_ignores_the_plug_ins_that_opencv_points_it_at(tmp_path):
    shutil.copy(f"{QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath)}/platforms/libqoffscreen.so", tmp_path)
    code = "import detviz.ui.launch as ui; ui._application(ui.check_qt(True)); print(*open('/proc/self/maps'))"
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "QT_QPA_PLATFORM_PLUGIN_PATH": str(tmp_path)}
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "libqoffscreen.so" in loaded and str(tmp_path) not in loaded
