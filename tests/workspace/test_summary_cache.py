"""The dataset run's summaries: on disk, and in step with the labels."""

import os
import shutil
from dataclasses import replace
from queue import Queue

import numpy as np
import platformdirs
import pytest

from detviz import load_detector
from detviz.detectors.weights import load_network, weights_path
from detviz.explain.breakdown import CauseBreakdown
from detviz.explain.causes import Cause
from detviz.paths import RESOURCES
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.opening import Request, open_into
from detviz.workspace.runner import Runner
from detviz.workspace.summaries import SummaryCache
from detviz.workspace.workspace import Workspace


class Counting(Runner):
    """Notes each photo that the dataset run asks the network about."""

    def __init__(self, detector):
        super().__init__(detector)
        self.summarised = []

    def trace(self, entry, input_size, progress, photo=None, keep=True):
        self.summarised += [entry.name] * (not keep)
        return super().trace(entry, input_size, progress, photo, keep)


class Session:
    def __init__(self, dataset, detector):
        self.calls = Queue()
        self.workspace, self.runner = Workspace(self.calls.put), Counting(detector)
        self.dataset_run = self.workspace.dataset_run
        self.workspace.use_runner(self.runner)
        self.workspace.set_dataset(dataset)

    def settle(self):
        while not self.workspace.idle:
            self.calls.get(timeout=120)()
        assert not self.workspace.notices
        return self

    @property
    def breakdown(self):
        return CauseBreakdown.of(self.dataset_run.metrics, self.dataset_run.postprocessed)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_: tmp_path / "cache")
    folder = shutil.copytree(RESOURCES / "samples", tmp_path / "photos")
    dataset = open_into(Dataset(), Request([folder]), lambda _: None).dataset
    return dataset.only([folder / "cat.jpg", folder / "astronaut.jpg"])


@pytest.fixture
def session(dataset, detector_named):
    sessions = []

    def session():
        sessions.append(Session(dataset, detector_named("faster-rcnn")))
        return sessions[-1].settle()

    yield session
    for each in sessions:
        each.workspace.close()


def assert_same(first, second):
    for name in first.coverage.__dataclass_fields__:
        np.testing.assert_array_equal(getattr(first.coverage, name), getattr(second.coverage, name))
    np.testing.assert_array_equal(first.metrics.matches.results.boxes, second.metrics.matches.results.boxes)
    np.testing.assert_array_equal(first.causes(0.999), second.causes(0.999))


def test_reopening_needs_no_inference_and_only_a_damaged_entry_is_computed_again(session):
    first, second = session(), session()
    assert (first.runner.summarised, second.runner.summarised) == (["cat.jpg", "astronaut.jpg"], [])
    assert_same(first.breakdown, second.breakdown)

    file = first.dataset_run.cache.file_for(first.workspace.dataset.photos[0].path, first.workspace.setup.upstream)
    whole = file.read_bytes()
    middle = whole.index(first.dataset_run.pool.summaries[0].coverage.overlaps.tobytes())
    for damaged in (whole[: len(whole) // 2], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        file.write_bytes(damaged)
        again = session()
        assert again.runner.summarised == ["cat.jpg"]
        assert_same(first.breakdown, again.breakdown)
    assert session().runner.summarised == []


def test_an_edited_label_traces_its_own_photo_again_and_gets_its_own_cause(session, dataset):
    opened = session()
    opened.runner.summarised.clear()
    boxes = dataset.labels.boxes.copy()
    boxes[0] = 20, 20, 23, 23
    opened.workspace.set_dataset(replace(dataset, labels=replace(dataset.labels, boxes=boxes)))
    assert (opened.dataset_run.remaining, opened.dataset_run.stale) == (1, False)

    opened.dataset_run.pause()
    assert opened.settle().breakdown.causes(0.5)[0] == Cause.WAITING, "the old box's summary must not stand in"
    opened.dataset_run.resume()
    assert opened.settle().breakdown.causes(0.5)[0] == Cause.TOO_SMALL
    assert set(opened.runner.summarised) == {"cat.jpg"}


def test_only_settings_before_the_candidates_run_the_photos_again(session):
    opened = session()
    opened.runner.summarised.clear()
    opened.workspace.change(nms_iou=0.8, max_detections=3, score_floor=0.3)
    opened.workspace.set_match_iou(0.7)
    assert not opened.dataset_run.stale
    assert opened.settle().runner.summarised == []
    opened.workspace.change(max_proposals=5)
    assert opened.dataset_run.stale
    assert not opened.settle().dataset_run.stale
    assert [len(summary.proposals) for summary in opened.dataset_run.pool.summaries] == [5, 5]


def test_the_cache_stays_under_its_limit_and_drops_the_least_recently_used(session):
    summary = session().dataset_run.pool.summaries[0]
    folder = SummaryCache().folder
    for file in folder.iterdir():
        file.unlink()
    SummaryCache().write(folder / "0.npz", summary)
    limit = int(5.5 * (folder / "0.npz").stat().st_size)
    cache = SummaryCache(limit)
    for number in range(1, 20):
        assert cache.read(folder / "0.npz", summary.upstream) is not None
        cache.write(folder / f"{number}.npz", summary)
        os.utime(folder / f"{number}.npz", (number, number))
        assert sum(file.stat().st_size for file in folder.iterdir()) <= limit
    assert {"0", "19"} <= {file.stem for file in folder.iterdir()} <= {"0", "16", "17", "18", "19"}


def test_a_photo_that_is_overwritten_gets_its_own_results_on_show_and_in_the_cache(session, dataset):
    opened = session()
    cat, astronaut = (entry.path for entry in dataset.photos)
    assert opened.workspace.matched.name(0).startswith("cat")
    opened.workspace.go_to(1)
    shutil.copy(astronaut, cat)
    opened.workspace.go_to(0)
    assert opened.settle().workspace.matched.name(0).startswith("person")
    for first, second in (opened.dataset_run.pool.summaries, session().dataset_run.pool.summaries):
        np.testing.assert_array_equal(first.candidates.boxes, second.candidates.boxes)


@pytest.mark.parametrize("difference", ["box coder", "forward"])
def test_live_modules_that_differ_only_in_code_get_their_own_results(dataset, difference):
    first, second = (load_network(weights_path("retinanet"))[0] for _ in range(2))
    if difference == "box coder":
        second.box_coder.weights = (2.0, 2.0, 2.0, 2.0)
    else:
        for network, gain in ((first, 1.0), (second, 1.1)):
            network.backbone.body.relu.forward = lambda maps, gain=gain: maps.relu() * gain
    for network in (first, second):
        detector = load_detector(network, "cpu")
        session = Session(dataset, detector)
        found = session.settle().dataset_run.pool.summaries[0].candidates
        session.workspace.close()
        np.testing.assert_array_equal(found.boxes, detector.trace(dataset.photos[0].path).replay().nms.candidates.boxes)
    assert not SummaryCache().folder.exists()
