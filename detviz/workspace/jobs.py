"""A background thread on which a newer request replaces an older one of the same key."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from detviz.errors import Cancelled, InputError
from detviz.pipeline.head import Progress

Deliver = Callable[[Callable[[], None]], None]
"""Runs a call on the thread that owns the workspace."""
Result = TypeVar("Result")
_NICENESS = 5
_WRITING = "write "


class Priority(IntEnum):
    """A job gives way, at its next progress report, to a more urgent one, and starts again afterwards."""

    FIRST = 0
    NOW = 1
    SOON = 2
    LATER = 3


@dataclass(eq=False)
class Job:
    key: str
    work: Callable[[Progress], Any]
    done: Callable[[Any], object]
    failed: Callable[[str], object]
    title: str
    priority: Priority
    not_before: float
    share: float | None = None
    cancelled: bool = False


class Worker:
    def __init__(self, name: str, deliver: Deliver, report: Callable[[str], object]) -> None:
        self.running: Job | None = None
        self._deliver, self.report = deliver, report
        self._waiting: dict[str, Job] = {}
        self._unfinished: set[Job] = set()
        self._changed = threading.Condition()
        self._closed = False
        self._wakes_at = math.inf
        self._thread = threading.Thread(target=self._run, name=f"detviz {name}", daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        return not self._unfinished

    def has(self, key: str) -> bool:
        return any(job.key == key for job in self._unfinished if not job.cancelled)

    def has_any(self, prefix: str) -> bool:
        return any(job.key.startswith(prefix) for job in self._unfinished if not job.cancelled)

    def submit(
        self,
        key: str,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object],
        title: str = "",
        priority: Priority = Priority.NOW,
        failed: Callable[[str], object] | None = None,
        let_finish: bool = False,
        delay: float = 0.0,
    ) -> None:
        """Run `work` here and then `done`, or `failed` with a message, on the owner's thread.

        With `let_finish`, an older job that has started still delivers, so that results keep coming during a drag.
        With a `delay` in seconds, work that would compete with a drag waits for the hand to rest;
        with both, it runs that long after the first of a series of requests.
        """
        job = Job(key, work, done, failed or self.report, title, priority, time.monotonic() + delay)
        with self._changed:
            if self._closed:
                return
            if not let_finish:
                self.cancel(key)
            if replaced := self._waiting.pop(key, None):
                self._unfinished.discard(replaced)
                job.not_before = replaced.not_before
            self._waiting[key] = job
            self._unfinished.add(job)
            if job.not_before < self._wakes_at:  # a needless waking would take the interpreter from a frame
                self._changed.notify()

    def write(
        self,
        out: Path,
        work: Callable[[], Result],
        done: Callable[[Result], object],
        title: str,
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """Write a file that the user asked for. Nothing cancels it: quitting waits until it is written."""
        self.submit(f"{_WRITING}{out}", lambda _: work(), done, title, failed=failed, let_finish=True)

    def hurry(self, key: str) -> None:
        """Cut a waiting job's delay short."""
        with self._changed:
            if (job := self._waiting.get(key)) and job.not_before:
                job.not_before = 0
                self._changed.notify()

    def cancel(self, key: str | None = None) -> None:
        """Drop the jobs of one key, or all. None of them will deliver."""
        with self._changed:
            for job in [job for job in self._unfinished if key in (None, job.key) and not job.key.startswith(_WRITING)]:
                job.cancelled = True
                if self._waiting.get(job.key) is job:
                    self._unfinished.discard(self._waiting.pop(job.key))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.cancel()
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        if sys.platform == "linux":  # where this reaches just the thread, and those that it starts
            os.nice(_NICENESS)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                job = min(self._waiting.values(), key=lambda job: job.priority)
                if (early := job.not_before - time.monotonic()) > 0:
                    self._wakes_at = job.not_before
                    self._changed.wait(early)
                    self._wakes_at = math.inf
                    continue
                self.running = self._waiting.pop(job.key)
            self._attempt(self.running)
            self.running = None

    def _attempt(self, job: Job) -> None:
        outcome: Callable[[], object] | None = None
        try:
            outcome = partial(job.done, job.work(partial(self._progress, job)))
        except Cancelled:
            with self._changed:
                if not job.cancelled and self._waiting.setdefault(job.key, job) is job:
                    return
        except InputError as error:
            outcome = partial(job.failed, str(error))
        except Exception as error:
            outcome = partial(_fail_loudly, job, error)
        self._deliver(partial(self._finish, job, outcome))

    def _progress(self, job: Job, share: float) -> None:
        job.share = share
        with self._changed:
            if job.cancelled or any(other.priority < job.priority for other in self._waiting.values()):
                raise Cancelled

    def _finish(self, job: Job, outcome: Callable[[], object] | None) -> None:
        self._unfinished.discard(job)
        if outcome and not job.cancelled and not self._closed:
            outcome()


def _fail_loudly(job: Job, error: Exception) -> None:
    job.failed(f"{type(error).__name__}: {error}")
    raise error
