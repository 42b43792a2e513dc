"""Replay against torchvision's own forward pass, with the bundled weights on real photos."""

import numpy as np
import pytest
import torch
from torchvision.transforms.functional import to_tensor

from detviz.datasets.images import read_image
from detviz.detectors.weights import load_network, weights_path
from detviz.paths import RESOURCES
from detviz.pipeline.fate import Outcome

PHOTOS = sorted((RESOURCES / "samples").glob("*.jpg"))


def random_settings(rng, family):
    settings = {
        "score_floor": rng.choice([0.001, 0.05, 0.3, 0.999]),
        "nms_iou": rng.uniform(0.05, 0.95),
        "max_detections": int(rng.choice([3, 100, 500])),
        "top_k": int(rng.choice([5, 300, 2500])),
    }
    if family == "faster-rcnn":
        settings |= {
            "proposal_nms_iou": rng.uniform(0.3, 0.9),
            "max_proposals": int(rng.choice([10, 400])),
            "proposal_floor": rng.choice([0, 0.05]),
        }
    return settings


def configure(network, settings):
    if hasattr(network, "rpn"):
        rpn, heads = network.rpn, network.roi_heads
        rpn._pre_nms_top_n["testing"], rpn._post_nms_top_n["testing"] = settings.top_k, settings.max_proposals
        rpn.nms_thresh, rpn.score_thresh = settings.proposal_nms_iou, settings.proposal_floor
    else:
        heads, network.topk_candidates = network, settings.top_k
    heads.score_thresh, heads.nms_thresh = settings.score_floor, settings.nms_iou
    heads.detections_per_img = settings.max_detections


def assert_same_detections(found, expected):
    """Scores that tie within rounding may swap places, so each expected box looks for its twin."""
    assert len(found) == len(expected["scores"])
    np.testing.assert_allclose(found.scores, expected["scores"], atol=1e-4)
    for box, score, label in zip(*(expected[key].numpy() for key in ("boxes", "scores", "labels")), strict=True):
        twins = (found.labels == label) & (abs(found.scores - score) <= 1e-4)
        assert abs(found.boxes[twins] - box).max(axis=1).min() <= 0.01


@pytest.mark.parametrize("family", ["faster-rcnn", "retinanet", "fcos"])
def test_replay_gives_torchvisions_detections_at_any_thresholds(family, detector_named):
    network, rng = load_network(weights_path(family))[0], np.random.default_rng(0)
    assert PHOTOS
    for photo in PHOTOS[:3]:
        trace = detector_named(family).trace(photo)
        for changes in [{}, *(random_settings(rng, family) for _ in range(3))]:
            replay = trace.replay(**changes)
            configure(network, replay.settings)
            with torch.inference_mode():
                assert_same_detections(replay.detections, network([to_tensor(read_image(photo).copy())])[0])


@pytest.mark.parametrize("family", ["faster-rcnn", "retinanet", "fcos"])
def test_every_source_and_label_has_a_fate_that_its_numbers_bear_out(family, detector_named):
    trace = detector_named(family).trace(PHOTOS[0])
    replay = trace.replay(top_k=20, score_floor=0.01, max_detections=3)
    near_misses = trace.replay(score_floor=0.001).nms.candidates
    rng = np.random.default_rng(0)
    pairs = [*zip(near_misses.sources[:300], near_misses.labels, strict=False), *rng.integers(1, 20, (20, 2))]
    kept = set(zip(replay.detections.sources, replay.detections.labels, strict=True))
    seen = set()
    for source, label in pairs:
        fate = replay.fate(source, label)
        seen.add(fate.outcome)
        assert (fate.outcome is Outcome.KEPT) == ((source, label) in kept)
        held_under = fate.outcome in (Outcome.KEPT, Outcome.BELOW_FLOOR, Outcome.TOO_SMALL)
        assert (fate.value <= fate.limit) == held_under
    assert seen >= {Outcome.KEPT, Outcome.SUPPRESSED, Outcome.OUTSIDE_TOP_K}


@pytest.mark.parametrize("family", ["retinanet", "fcos"])
def test_a_rank_that_is_too_deep_to_count_is_given_as_a_bound(family, detector_named, monkeypatch):
    monkeypatch.setattr("detviz.pipeline.dense._MOST_COUNTED", 0)
    monkeypatch.setattr("detviz.pipeline.dense._RANKING_DEPTH", {"level": 200})
    replay = detector_named(family).trace(PHOTOS[0]).replay(top_k=10, score_floor=0)
    dense = replay.trace.dense
    scores = dense.scores(np.arange(dense.grid.span(0).stop), replay.settings)
    order = np.argsort(-scores, axis=None)
    for rank in (11, 50, 200, 201, 202, 900, 5000):
        fate = replay.fate(*np.unravel_index(order[rank - 1], scores.shape))
        assert fate.outcome is Outcome.OUTSIDE_TOP_K
        assert fate.or_worse == ("or worse" in str(fate)) == (rank > 200)
        assert 200 < fate.value <= rank if fate.or_worse else fate.value == rank


def test_new_proposals_run_the_head_for_the_new_ones_only(detector_named):
    trace = detector_named("faster-rcnn").trace(PHOTOS[0])
    before = trace.head.outputs.size
    assert not trace.replay(max_proposals=before + 30, wait=False).complete
    assert trace.replay(max_proposals=before + 30).complete
    assert trace.head.outputs.size == before + 30


def test_a_setting_leaves_the_stages_before_it_alone(detector_named):
    trace = detector_named("faster-rcnn").trace(PHOTOS[0])
    first, second = trace.replay(), trace.replay(nms_iou=0.2)
    assert second.proposals is first.proposals
    assert second.nms.candidates is first.nms.candidates
    assert second.nms is not first.nms
    fewer = trace.replay(max_proposals=50)
    trace.replay(top_k=5)  # as another thread might
    assert trace.replay(max_proposals=50, nms_iou=0.2, after=fewer).proposals is fewer.proposals


@pytest.mark.parametrize("family", ["fast-rcnn", "rcnn"])
def test_selective_search_families_record_their_networks_own_outputs(family, detector_named, trace_of):
    trace = trace_of(family)
    sources = trace.replay().proposals.kept.sources[:12]
    image = to_tensor(read_image(PHOTOS[0]).copy())
    with torch.inference_mode():
        logits, offsets = load_network(weights_path(family))[0](image, torch.tensor(trace.head.proposer.boxes[sources]))
    np.testing.assert_allclose(trace.head.outputs.logits(sources), logits, atol=2e-3)
    np.testing.assert_allclose(trace.head.outputs.offsets(sources, np.full(12, 3)), offsets[:, 3], atol=2e-3)
