import gc
import os
from functools import cache
from pathlib import Path

import platformdirs
import pytest
from hypothesis import settings

import detviz
from detviz.paths import RESOURCES
from detviz.process import tune_for_torch

tune_for_torch()
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True, scope="module")
def collected(request):
    """Frees a module's cached networks, and its windows: the command, run in this process, freezes the collector."""
    callbacks = list(gc.callbacks)
    yield
    for each in vars(request.module).values():
        if hasattr(each, "cache_clear") and each.__module__ == request.module.__name__:
            each.cache_clear()
    gc.callbacks[:] = callbacks
    gc.unfreeze()
    gc.collect()


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public datasets are not at {DATA}")
    return DATA


@pytest.fixture(scope="session")
def detector_named():
    """Loads each bundled detector once."""
    return cache(lambda name: detviz.load_detector(name, device="cpu"))


@pytest.fixture(scope="session")
def trace_of(detector_named):
    """Each bundled detector's trace of the first sample photo, made once: R-CNN takes seconds."""
    return cache(lambda name: detector_named(name).trace(min((RESOURCES / "samples").glob("*.jpg"))))


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, shared_cache, monkeypatch):
    """No test reads or writes the developer's own settings, labels or cache."""
    home = tmp_path_factory.mktemp("home")
    for kind, folder in (("cache", shared_cache), ("data", home / "data"), ("config", home / "config")):
        monkeypatch.setattr(platformdirs, f"user_{kind}_path", lambda *_, folder=folder, **__: folder)
