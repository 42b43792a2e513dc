import errno
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching

import detviz
from detviz.ops.compiled import compiled


def fail(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("owner", "step"), [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")]
)
def test_loops_run_where_their_cache_is_read_only_or_full(monkeypatch, owner, step):
    monkeypatch.setattr(owner, step, fail)

    @compiled()
    def double(number):
        return 2 * number

    assert double(21) == 42


def test_a_loop_awaits_caching_until_any_process_has_compiled_it(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def triple(number):
        return 3 * number

    first, second = compiled()(triple), compiled()(triple)
    assert first.awaits_caching and second.awaits_caching
    assert first(14) == 42
    assert not second.awaits_caching and not second.is_ready


CALLER = """
import callee
from callee import STEP, shift
from detviz.ops.compiled import compiled

@compiled()
def run(number):
    return shift(number) + STEP + callee.GAIN
"""
CALLEE = """
from detviz.ops.compiled import compiled
STEP, GAIN = {}, {}

@compiled(inline="always")
def shift(number):
    return number + {}
"""


def test_cached_code_follows_a_callee_or_constant_in_another_file(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    script = "from caller import run; print(run.awaits_caching, run(0))"
    environment = os.environ | {"PYTHONPATH": str(Path(detviz.__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": "1"}

    def result(*numbers):
        (tmp_path / "callee.py").write_text(CALLEE.format(*numbers))
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=120).split()

    assert [result(1, 10, 100), result(1, 10, 100)] == [["True", "111"], ["False", "111"]]
    assert [result(1, 10, 200), result(2, 20, 200)] == [["True", "211"], ["True", "222"]]
