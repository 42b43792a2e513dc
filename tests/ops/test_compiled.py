import errno
import re

import numba
import numpy as np
import pytest
from numba.core import caching

from detviz.ops import nms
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


def test_the_search_for_an_overlap_compiles_to_vector_instructions():
    search = numba.njit(error_model="numpy")(nms._first_above.py_func)
    search(tuple(np.ones(5, np.float32)), np.ones((5, 3), np.float32), 3, np.float32(0.5))
    assert re.search(r"fdiv <\d+ x float>", search.inspect_llvm(search.signatures[0]))
