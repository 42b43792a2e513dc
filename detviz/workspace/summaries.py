"""The cache of summaries on disk."""

import hashlib
import io
import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from detviz.datasets.files import naming, write_atomically
from detviz.errors import InputError
from detviz.explain.coverage import Coverage
from detviz.explain.summary import Summary, Upstream
from detviz.pipeline.detections import Detections

CACHE_BYTES = 1 << 30
_CACHE_VERSION = 5


class SummaryCache:
    """Summaries by the content of photo and weights. It is only a cache: whatever goes wrong, the network runs."""

    def __init__(self, limit: int = CACHE_BYTES) -> None:
        self.folder = platformdirs.user_cache_path("detviz") / "summaries"
        self._limit = limit
        self._room = 0

    def file_for(self, photo: Path, upstream: Upstream) -> Path | None:
        """None for a detector whose fingerprint holds in this process alone, as a live module's does."""
        if not isinstance(upstream.fingerprint, str):
            return None
        with naming(photo), photo.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(repr((_CACHE_VERSION, upstream)).encode())
        return self.folder / f"{digest.hexdigest()}.npz"

    def read(self, file: Path | None, upstream: Upstream) -> Summary | None:
        if file is None:
            return None
        # A zip file checks each member's CRC, so damage cannot pass for results.
        with suppress(Exception), np.load(io.BytesIO(file.read_bytes())) as stored:
            arrays = dict(stored)
            coverage = {field.name: arrays.pop(field.name) for field in fields(Coverage) if field.name in arrays}
            proposals = arrays.pop("proposals")
            summary = Summary(upstream, Detections(**arrays), proposals, Coverage(**coverage) if coverage else None)
            with suppress(OSError):
                os.utime(file)
            return summary
        return None

    def write(self, file: Path | None, summary: Summary) -> None:
        if file is None:
            return
        content = io.BytesIO()
        coverage = {field.name: getattr(summary.coverage, field.name) for field in fields(Coverage) if summary.coverage}
        arrays: dict[str, Any] = {"proposals": summary.proposals, **summary.candidates.arrays, **coverage}
        np.savez(content, **arrays)
        with suppress(InputError, OSError):
            write_atomically(file, content.getvalue())
            self._room -= content.tell()
            if self._room < 0:
                self._prune()

    def _prune(self) -> None:
        """Drop the least recently used, down to nine tenths of the limit."""
        files = sorted(
            ((file.stat(), file) for file in self.folder.glob("*.npz")), key=lambda pair: pair[0].st_mtime_ns
        )
        self._room = self._limit - sum(status.st_size for status, _ in files)
        for status, file in files if self._room < 0 else ():
            if self._room >= self._limit // 10:
                break
            file.unlink(missing_ok=True)
            self._room += status.st_size
