"""Derived state: a value, its inputs, the worker that computes it, and whether it is stale."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from detviz.workspace.jobs import Priority, Worker

Value = TypeVar("Value")
JOB_PREFIX = "derived "


class Derived(Generic[Value]):
    """`work(*inputs, progress)` in the background, for the inputs that were last asked about.

    The last value stays while the next is on its way, so that a drag does not flicker.
    """

    def __init__(
        self,
        worker: Worker,
        work: Callable[..., Value],
        arrived: Callable[[], object],
        priority: Priority = Priority.SOON,
        let_finish: bool = True,
        reports: bool = False,
    ) -> None:
        """A failure's message is kept as `problem`; with `reports` it also becomes a notice."""
        self.value: Value | None = None
        self.problem = ""
        self._worker, self._work, self._arrived, self._job = worker, work, arrived, f"{JOB_PREFIX}{id(self)}"
        self._priority, self._let_finish, self._reports = priority, let_finish, reports
        self._subject: object = None
        self._inputs: tuple[object, ...] | None = None
        self._asked, self._answered = 0, -1

    @property
    def busy(self) -> bool:
        return self._worker.has(self._job)

    @property
    def fresh(self) -> bool:
        """Whether the value is that of the inputs last asked about."""
        return self._answered == self._asked

    def ask(self, *inputs: object, subject: object = None, rest: float = 0.0, delay: float = 0.0) -> Value | None:
        """The last value. Work starts if the inputs differ (by `==`) from the last, or if it was stopped.

        A value is dropped at once when the `subject` changes, such as the trace that it was made from. Work waits
        until the inputs have stayed the same for `rest` seconds, or else for `delay` seconds from their first change.
        """
        if subject != self._subject:
            self.forget()
        elif inputs == self._inputs and (self.fresh or self.busy):
            return self.value
        self._subject, self._inputs = subject, inputs
        self._asked += 1
        self._worker.submit(
            self._job,
            partial(self._work, *inputs),
            partial(self._take, self._asked),
            priority=self._priority,
            failed=partial(self._fail, self._asked),
            let_finish=self._let_finish and not rest,
            delay=rest or delay,
        )
        return self.value

    def hurry(self) -> None:
        """Cut the wait short."""
        self._worker.hurry(self._job)

    def stop(self) -> None:
        """Drop unfinished work, for the next `ask` to start again."""
        self._worker.cancel(self._job)

    def forget(self) -> None:
        self.stop()
        self.value = self._subject = self._inputs = None
        self.problem, self._answered = "", -1

    def _fail(self, asked: int, problem: str) -> None:
        if self._reports:
            self._worker.report(problem)
        self._take(asked, None, problem)

    def _take(self, asked: int, value: Value | None, problem: str = "") -> None:
        self.value, self.problem, self._answered = value, problem, asked
        self._arrived()
