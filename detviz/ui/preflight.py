"""Checks that Qt can start, since it aborts the process where it cannot."""

import ctypes
import os
import re
import sys
from pathlib import Path

from detviz.errors import InputError

# Debian and Ubuntu name a package after its library, but for these.
_PACKAGES = {"libglib-2.0.so.0": "libglib2.0-0", "libgthread-2.0.so.0": "libglib2.0-0"}
_USUAL = (
    "libdbus-1-3 libegl1 libfontconfig1 libgl1 libglib2.0-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 "
    "libxcb-shape0 libxkbcommon-x11-0"
)


def package_of(library: str) -> str:
    stem, _, version = library.lower().partition(".so.")
    return _PACKAGES.get(library, f"{stem}{'-' * stem[-1].isdigit()}{version}")


def explain_load_error(error: Exception) -> InputError:
    if missing := re.match(r"(lib\S+\.so\.\d+): cannot open", str(error)):
        return InputError(
            f"Qt needs the system library {missing[1]}, which is not installed. "
            f"On Debian or Ubuntu: sudo apt install {package_of(missing[1])}\n"
            f"If more are missing, these are the usual ones: {_USUAL}"
        )
    return InputError(f"Qt cannot be loaded: {error}")


def check_qt(may_be_offscreen: bool) -> list[str]:
    """The arguments that Qt needs to start here."""
    try:
        from PySide6 import QtCore, QtWidgets
    except ImportError as error:
        raise explain_load_error(error) from error
    if sys.platform != "linux" or QtWidgets.QApplication.instance():
        return []
    # Importing opencv-python points the environment at another Qt's plug-ins. An argument overrides that.
    plugins = Path(QtCore.QLibraryInfo.path(QtCore.QLibraryInfo.LibraryPath.PluginsPath)) / "platforms"
    arguments = ["-platformpluginpath", str(plugins)]
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    if platform != "xcb":
        return arguments
    if not os.environ.get("DISPLAY"):
        if not may_be_offscreen:
            raise InputError("There is no display to open a window on. `detviz detect` and `--screenshot` need none.")
        QtCore.QLoggingCategory.setFilterRules("default.warning=false")  # that platform remarks on every layout
        return [*arguments, "-platform", "offscreen"]
    try:
        ctypes.CDLL(str(plugins / "libqxcb.so"))
    except OSError as error:
        raise explain_load_error(error) from error
    return arguments


if __name__ == "__main__":
    try:
        check_qt(may_be_offscreen=True)
    except InputError as error:
        sys.exit(str(error))
