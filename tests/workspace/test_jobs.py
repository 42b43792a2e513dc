import threading
import time

from detviz.workspace.jobs import Worker
from detviz.workspace.latest import Latest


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


def test_a_delay_counts_from_the_last_question():
    compute, answered = worker(), threading.Event()
    latest = Latest(compute, answered.set)
    latest.ask("subject", 1, lambda _: time.monotonic(), delay=0.1)
    time.sleep(0.03)
    asked = time.monotonic()
    latest.ask("subject", 2, lambda _: time.monotonic(), delay=0.2)
    while not latest.fresh:
        assert answered.wait(30)
        answered.clear()
    compute.close()
    assert latest.value >= asked + 0.2
