"""Every miss of the bundled detectors on real photos gets one cause, and every remedy offered recovers its object."""

from collections import Counter
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

import detviz
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.scoring import Scoring
from detviz.explain.breakdown import CauseBreakdown
from detviz.explain.case import Case
from detviz.explain.causes import Cause, possible_causes
from detviz.explain.coverage import LabelledBoxes
from detviz.explain.lineage import lineage_of
from detviz.explain.pool import CandidatePool
from detviz.explain.remedies import find_remedies
from detviz.explain.summary import Summary, Upstream
from detviz.explain.trail import Trail
from detviz.pipeline.postprocess import Postprocess
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.photo_matching import PhotoMatcher, class_mapping

VOC = Scoring("voc", 0.5, None)
LIVE_PHOTOS = 8


@pytest.fixture(scope="module")
def test_labels(data):
    return detviz.load_labels(data / "voc2007-test500")


def dataset_of(labels, count):
    labels = labels.subset(range(count))
    return Dataset(labels.images, labels)


def missed_in_window(dataset, entry, replay, confidence):
    """By the window's own matches, which share no code with the remedies."""
    return PhotoMatcher().matched(dataset, entry.path, replay, VOC).missed(confidence)


def breakdown_of(dataset, model, summaries, settings, scoring):
    pool = CandidatePool(dataset.labels, class_mapping(dataset, model), model, summaries)
    made = pool.postprocessed(Postprocess.of(settings))
    return CauseBreakdown.of(Metrics.of(pool.labels, made.results, scoring), made)


@pytest.mark.parametrize(
    ("name", "photos"), [("faster-rcnn", 500), ("retinanet", 8), ("fcos", 8), ("fast-rcnn", 2), ("rcnn", 1)]
)
def test_every_miss_has_one_cause_and_every_remedy_recovers_it(test_labels, detector_named, name, photos):
    detector, dataset = detector_named(name), dataset_of(test_labels, photos)
    model, mapping = detector.info, class_mapping(dataset, detector.info)
    # The slices are held to a stricter confidence, so that even one photo has misses.
    confidence = model.confidence if photos == 500 else model.confidence + (2.5 if model.scores_are_margins else 0.49)
    upstream = Upstream.of(model, "", None, model.defaults)
    causes, offered, summaries, traces = [], Counter(), {}, []
    for image, entry in enumerate(dataset.photos):
        objects, trace = dataset.labels.subset([image]), detector.trace(entry.path)
        retrace = cache(partial(detector.trace, entry.path))
        replay = trace.replay()
        summaries[entry.path] = Summary.of(replay, upstream, LabelledBoxes.of(objects, mapping))
        traces += [trace] * (image < LIVE_PHOTOS)
        case, missed = Case(objects, mapping, VOC, replay), missed_in_window(dataset, entry, replay, confidence)
        for index in range(len(objects)):
            trail = Trail(case, index, confidence)
            causes.append(trail.cause)
            assert trail.cause.is_miss == missed[index]
            if not missed[index]:
                continue
            explanation = trail.explanation()
            assert explanation.cause in possible_causes(model)
            assert sum(line.lost for line in explanation.lines) == 1
            assert {line.stage for line in explanation.lines} <= set(model.stages)
            for remedy in find_remedies(trail, retrace=retrace):
                offered[remedy.setting] += 1
                change = {remedy.setting: remedy.value}
                at = change.pop("confidence", confidence)
                changed = (retrace(change.pop("input_size")) if "input_size" in change else trace).replay(**change)
                assert not missed_in_window(dataset, entry, changed, at)[index], (entry.name, index, remedy)
    assert offered.total() > 0

    # The summaries alone give the same causes, also at thresholds that they were not made at.
    assert breakdown_of(dataset, model, summaries, model.defaults, VOC).causes(confidence).tolist() == causes
    dataset = dataset_of(test_labels, len(traces))
    floor = model.defaults.score_floor + 0.2
    for scoring, settings in (
        (Scoring("coco", 0.85, 2), replace(model.defaults, nms_iou=0.2, score_floor=floor)),
        (Scoring("voc", 0.7, None), replace(model.defaults, max_detections=1)),
        (Scoring("voc", 0.7, None), replace(model.defaults, nms="soft", soft_sigma=0.1)),
    ):
        objects = [dataset.labels.subset([image]) for image in range(len(traces))]
        cases = [
            Case(each, mapping, scoring, trace.replay(settings)) for each, trace in zip(objects, traces, strict=True)
        ]
        singly = [
            Trail(case, index, 0.1).explanation().cause for case in cases for index in range(len(case.matches.labels))
        ]
        breakdown = breakdown_of(dataset, model, summaries, settings, scoring)
        assert breakdown.causes(0.1).tolist() == singly
        assert np.array_equal(breakdown.covered(0.1)["Final"], np.array(singly) == Cause.FOUND)


@pytest.mark.parametrize("name", ["faster-rcnn", "retinanet", "fcos", "fast-rcnn", "rcnn"])
def test_a_lineage_ends_in_its_detection_and_names_only_the_models_stages(trace_of, name):
    replay = trace_of(name).replay()
    found = replay.detections
    lineage = lineage_of(replay, int(found.sources[0]), int(found.labels[0]))
    np.testing.assert_allclose(lineage.box, found.boxes[0], atol=1e-3)
    assert {line.stage for line in lineage.lines} <= set(replay.trace.model.stages)
    assert len(lineage.victims) == np.count_nonzero(replay.nms.suppressor == 0) > 0
    assert (lineage.victim_overlaps > replay.settings.nms_iou).all()
