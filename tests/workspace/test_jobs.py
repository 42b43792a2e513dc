import threading
import time
from queue import Queue

from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Worker


def worker():
    return Worker("test", deliver=lambda call: call(), report=print)


def test_quitting_waits_for_a_queued_write_and_drops_the_rest(tmp_path):
    files, ran, started = worker(), [], threading.Event()

    def until_cancelled(progress):
        started.set()
        while True:
            progress(0)

    files.submit("busy", until_cancelled, ran.append)
    assert started.wait(30)
    files.submit("other", lambda _: ran.append("other"), ran.append)
    files.write(tmp_path / "out", lambda: (tmp_path / "out").write_text("saved"), ran.append, "Saving")
    files.close()
    assert (tmp_path / "out").read_text() == "saved"
    assert ran == []


def test_a_rest_counts_from_the_last_change_of_inputs():
    compute, answered = worker(), threading.Event()
    derived = Derived(compute, lambda _number, _progress: time.monotonic(), answered.set)
    derived.ask(1, rest=0.1)
    time.sleep(0.03)
    asked = time.monotonic()
    derived.ask(2, rest=0.2)
    while not derived.fresh:
        assert answered.wait(30)
        answered.clear()
    compute.close()
    assert derived.value >= asked + 0.2


def test_a_value_stays_until_the_next_arrives_but_not_past_its_subject():
    calls, done = Queue(), []
    compute = Worker("compute", calls.put, done.append)
    derived = Derived(compute, lambda number, _: done.append(number) or 2 * number, lambda: None)
    assert derived.ask(1, subject="cat") is None
    calls.get(timeout=30)()
    assert (derived.ask(1, subject="cat"), derived.fresh, derived.busy) == (2, True, False)
    assert (derived.ask(5, subject="cat"), derived.fresh) == (2, False)
    calls.get(timeout=30)()
    assert (derived.value, done) == (10, [1, 5])
    assert derived.ask(5, subject="dog") is None
    compute.close()
