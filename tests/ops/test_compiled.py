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


def test_the_search_for_an_overlap_compiles_to_vector_instructions():
    search = numba.njit(error_model="numpy")(nms._first_above.py_func)
    search(tuple(np.ones(5, np.float32)), np.ones((5, 3), np.float32), 3, np.float32(0.5))
    assert re.search(r"fdiv <\d+ x float>", search.inspect_llvm(search.signatures[0]))
