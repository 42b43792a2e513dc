"""A built case for every cause, with its numbers, its line and its remedies."""

from dataclasses import replace

import numpy as np
import pytest
from built_traces import BESIDE_DOG, DOG, FAR, ON_DOG, case, labels_of, one_stage, tiled, with_rpn, with_search

from detviz.datasets.classes import match_classes
from detviz.datasets.tables import Results
from detviz.evaluation.scoring import Scoring
from detviz.explain.case import Case, likeliest_label
from detviz.explain.causes import Cause, possible_causes
from detviz.explain.lineage import lineage_of
from detviz.explain.remedies import find_remedies
from detviz.explain.trail import Trail

CORNER = (80, 80, 112, 112)
LOOSE = (32, 32, 104, 64)  # IoU 4/9 with DOG
WIDE = (32, 32, 88, 64)  # IoU 4/7 with DOG, and 7/9 with LOOSE
PROPOSED = {ON_DOG: (0.8, DOG), FAR: (0.9, CORNER)}
SURE = {ON_DOG: ((0.81, 0.01), DOG)}
ONE_DOG = labels_of(DOG)


def answered(scores, box=DOG):
    return with_rpn(PROPOSED, {ON_DOG: (scores, box)})


CASES = {
    "too small": (
        lambda: case(with_rpn({}, {}), labels_of((40, 40, 48, 48))),
        (Cause.TOO_SMALL, "Input", "it is 8×8 px, and the smallest anchor is 32 px across", {}),
    ),
    "smaller than a cell": (
        lambda: case(one_stage({}, points=True), labels_of((44, 44, 52, 52))),
        (Cause.TOO_SMALL, "Input", "the points lie 16 px apart. No box at any stage gets past IoU 0.06", {}),
    ),
    "between the points": (
        lambda: case(one_stage({}, points=True), labels_of((0, 35, 128, 45))),
        (Cause.NOT_COVERED, "Points", "lies between the points", {}),
    ),
    "no anchor": (
        lambda: case(with_rpn({}, {}), labels_of((0, 40, 128, 50))),
        (Cause.NOT_COVERED, "Anchors", f"its best anchor has IoU {320 / 1984:.2f}", {}),
    ),
    "left to a tile that misses it": (
        lambda: case(tiled([[(60, 10, 80, 30)]]), labels_of((60, 10, 84, 30))),
        (Cause.TILE_MERGE, "Merge", "(IoU 0.83) is cut by its tile's edge, and dropped: tile 2 sees that spot", {}),
    ),
    "no box from any tile": (
        lambda: case(tiled([[(0, 0, 20, 20)]]), ONE_DOG),
        (Cause.NOT_COVERED, "Tiles", "It is 32×32 px. No box of its class gets past IoU 0.00", {}),
    ),
    "no region": (
        lambda: case(with_search([LOOSE, CORNER], {}), ONE_DOG),
        (Cause.NOT_COVERED, "Regions", "its best region has IoU 0.44", {}),
    ),
    "outside the RPN's top-k": (
        lambda: case(with_rpn(PROPOSED, SURE), ONE_DOG, top_k=1),
        (Cause.TOP_K, "Top-k", "(objectness 0.80) ranks 2 on its level, where the best 1 go on", {"top_k": 2}),
    ),
    "low objectness": (
        lambda: case(with_rpn(PROPOSED | {ON_DOG: (0.125, DOG)}, SURE), ONE_DOG, proposal_floor=0.3),
        (Cause.TOP_K, "Top-k", "under the floor of 0.30", {"proposal_floor": 0.12}),
    ),
    "too few proposals": (
        lambda: case(with_rpn(PROPOSED, SURE), ONE_DOG, max_proposals=1),
        (Cause.TOP_K, "Proposals", "ranks 2, and the first 1 are kept", {"max_proposals": 2}),
    ),
    "too few regions": (
        lambda: case(with_search([CORNER, LOOSE, DOG], {2: SURE[ON_DOG]}), ONE_DOG, max_proposals=2),
        (Cause.TOP_K, "Proposals", "ranks 3, and the first 2 are kept", {"max_proposals": 3}),
    ),
    "outside a one-stage top-k": (
        lambda: case(one_stage(SURE | {FAR: ((0.9, 0.9), CORNER)}), ONE_DOG, top_k=2),
        (Cause.TOP_K, "Scores", "dog at 0.81 ranks 3 on its level", {"top_k": 3}),
    ),
    "proposal NMS": (
        lambda: case(with_rpn({ON_DOG: (0.8, WIDE), BESIDE_DOG: (0.9, LOOSE)}, SURE), ONE_DOG),
        (Cause.PROPOSAL_NMS, "RPN NMS", "by one at 0.90 (IoU 0.78, limit 0.70)", {"proposal_nms_iou": 0.78}),
    ),
    "moved by the RPN": (
        lambda: case(with_rpn({ON_DOG: (0.8, LOOSE)}, {}), ONE_DOG),
        (Cause.REGRESSION, "RPN boxes", "1 anchor covers it (IoU 1.00), but after regression the best IoU is 0.44", {}),
    ),
    "moved by the head": (
        lambda: case(answered((0.9, 0.01), LOOSE), ONE_DOG),
        (Cause.REGRESSION, "Regression", "The dog at 0.90 overlaps the object by only 0.44", {}),
    ),
    "a point's box misses": (
        lambda: case(one_stage({ON_DOG: ((0.8, 0.01), LOOSE)}, points=True), ONE_DOG),
        (Cause.REGRESSION, "Regression", "1 point covers it, but after regression the best IoU is 0.44", {}),
    ),
    "background": (
        lambda: case(answered((0.02, 0.01)), ONE_DOG),
        (Cause.BACKGROUND, "Scores", "dog at 0.02 falls under the floor of 0.05. Background gets 0.97", {}),
    ),
    "a floor above the confidence": (
        lambda: case(one_stage({ON_DOG: ((0.625, 0.01), DOG)}), ONE_DOG, score_floor=0.7),
        (Cause.BACKGROUND, "Scores", "under the floor of 0.70", {"score_floor": 0.62}),
    ),
    "wrong class": (
        lambda: case(answered((0.125, 0.8)), ONE_DOG),
        (Cause.WRONG_CLASS, "Scores", "as cat at 0.80 (IoU 1.00), not as dog", {"confidence": 0.12}),
    ),
    "under the confidence": (
        lambda: case(answered((0.498, 0.01)), ONE_DOG),
        (Cause.CONFIDENCE, "Confidence", "at 0.498 (IoU 1.00), under the confidence of 0.50", {"confidence": 0.49}),
    ),
    "suppressed": (
        lambda: case(one_stage({ON_DOG: ((0.81, 0.01), WIDE), FAR: ((0.93, 0.01), LOOSE)}), ONE_DOG),
        (
            Cause.SUPPRESSED,
            "NMS",
            "Found as dog at 0.81, then suppressed by the dog at 0.93 (IoU 0.78, limit 0.50).",
            {"nms_iou": 0.78},
        ),
    ),
    "suppressed by a neighbour that covers it too": (
        lambda: case(one_stage(SURE | {FAR: ((0.93, 0.01), WIDE)}), labels_of(DOG, WIDE)),
        (Cause.SUPPRESSED, "NMS", "by the dog at 0.93 (IoU 0.57, limit 0.50)", {"nms_iou": 0.58}),
    ),
    "detection limit": (
        lambda: case(one_stage(SURE | {FAR: ((0.9, 0.9), CORNER)}), ONE_DOG, max_detections=1),
        (Cause.DETECTION_LIMIT, "Detections", "ranks 3, and the first 1 are kept", {"max_detections": 3}),
    ),
    "COCO's cap": (
        lambda: case(one_stage(SURE | {FAR: ((0.9, 0.01), CORNER)}), ONE_DOG, cap=1),
        (Cause.DETECTION_LIMIT, "Detections", "past COCO's cap", {}),
    ),
    "taken": (
        lambda: case(one_stage({ON_DOG: ((0.9, 0.01), WIDE)}), labels_of(DOG, WIDE)),
        (Cause.TAKEN, "Detections", "goes to another dog (IoU 1.00, with this one 0.57)", {}),
    ),
    "taken by a difficult neighbour": (
        lambda: case(one_stage({ON_DOG: ((0.9, 0.01), WIDE)}), labels_of(DOG, WIDE, difficult=[0, 1]), "voc"),
        (Cause.TAKEN, "Detections", "goes to an ignored dog", {}),
    ),
    "not in the file": (
        lambda: from_file([LOOSE], [0.9]),
        (Cause.NO_BOX, "Scores", "No dog in the file overlaps it by 0.50", {}),
    ),
    "under the confidence in a file": (
        lambda: from_file([LOOSE, DOG], [0.9, 0.3]),
        (Cause.CONFIDENCE, "Confidence", "Found as dog at 0.30", {"confidence": 0.29}),
    ),
}


def from_file(boxes, scores):
    zeros = np.zeros(len(boxes))
    return Case.of_file(
        ONE_DOG, Results(image_index=zeros, boxes=boxes, scores=scores, classes=zeros), Scoring("coco", 0.5, None)
    )


@pytest.mark.parametrize("name", CASES)
def test_a_built_miss_gets_its_cause_its_numbers_and_its_remedies(name):
    build, (cause, line, words, remedies) = CASES[name]
    trail = Trail(build(), 0, 0.5)
    explanation = trail.explanation()
    assert explanation.cause is cause
    assert cause in possible_causes(trail.case.model)
    assert words in explanation.text
    assert [each.title for each in explanation.lines if each.lost] == [line]
    assert {each.stage for each in explanation.lines} <= {
        *(trail.case.model.stages if trail.case.model else ()),
        "detections",
    }
    assert {remedy.setting: remedy.value for remedy in find_remedies(trail)} == remedies


def test_soft_nms_spares_a_neighbour_or_is_named_for_lowering_it():
    left, right = (32, 32, 64, 64), (42, 32, 74, 64)  # IoU 11/21, for a factor of 0.578
    trace, dogs = one_stage({ON_DOG: ((0.95, 0.01), left), BESIDE_DOG: ((0.9, 0.01), right)}), labels_of(left, right)
    remedies = find_remedies(Trail(case(trace, dogs), 1, 0.5))
    assert [remedy.advice for remedy in remedies] == ["raise the NMS IoU from 0.50 to 0.53", "use Soft-NMS"]
    soft = case(trace, dogs, nms="soft")
    assert Trail(soft, 1, 0.5).explanation().text == "Found as dog at 0.52, with IoU 1.00."
    lowered = Trail(soft, 1, 0.6).explanation()
    assert lowered.cause is Cause.SUPPRESSED and [line.title for line in lowered.lines if line.lost] == ["NMS"]
    assert lowered.text == "Found as dog at 0.90, then lowered to 0.52, most of all by the dog at 0.95 (IoU 0.52)."
    assert [(remedy.setting, remedy.value) for remedy in find_remedies(Trail(soft, 1, 0.6))] == [("confidence", 0.51)]


def test_every_cause_has_a_case():
    assert {expected[0] for _, expected in CASES.values()} == {cause for cause in Cause if cause.is_miss}


def test_inclusive_pixels_decide_as_they_do_for_the_matcher():
    trace = one_stage({ON_DOG: ((0.9, 0.01), (32, 32, 96.5, 64))})  # IoU 32/64.5, and 33/65.5 by VOC's rule
    assert Trail(case(trace, ONE_DOG, "coco"), 0, 0.5).cause is Cause.REGRESSION
    assert Trail(case(trace, ONE_DOG, "voc"), 0, 0.5).cause is Cause.FOUND
    assert Trail(case(trace, ONE_DOG, "voc"), 0, 0.95).cause is Cause.CONFIDENCE


@pytest.mark.parametrize("trace", [one_stage(SURE), with_rpn(PROPOSED, SURE)])
@pytest.mark.parametrize(
    ("labels", "cause", "words"),
    [
        (labels_of(DOG, name="zebra"), Cause.UNKNOWN_CLASS, "no class for zebra, so this is no miss. Its best box"),
        (labels_of(DOG, difficult=[1]), Cause.IGNORED, "marked difficult"),
        (labels_of(DOG, crowd=[1]), Cause.IGNORED, "a crowd region"),
        (ONE_DOG, Cause.FOUND, "Found as dog at 0.81, with IoU 1.00."),
    ],
)
def test_what_is_no_miss_is_lost_nowhere_and_gets_no_remedy(trace, labels, cause, words):
    trail = Trail(case(trace, labels, "voc"), 0, 0.5)
    explanation = trail.explanation()
    assert (explanation.cause, find_remedies(trail)) == (cause, [])
    assert words in explanation.text
    assert not any(line.lost for line in explanation.lines)


def test_two_classes_mapped_to_one_both_count():
    trace = one_stage({ON_DOG: ((0.01, 0.3), DOG)})
    mapping = match_classes(trace.model.class_names, ONE_DOG.class_names, {"cat": "dog"})
    trail = Trail(Case(ONE_DOG, mapping, Scoring("coco", 0.5, None), trace.replay()), 0, 0.5)
    assert trail.cause is Cause.CONFIDENCE


def test_a_value_that_two_settings_would_need_is_not_offered():
    trace = with_rpn(PROPOSED, {ON_DOG: ((0.3, 0.01), DOG)})
    trail = Trail(case(trace, ONE_DOG, max_proposals=1), 0, 0.5)
    assert (trail.cause, find_remedies(trail)) == (Cause.TOP_K, [])


def test_a_larger_input_is_offered_only_once_a_new_run_has_found_the_object():
    speck = (40, 40, 48, 48)
    blind, seeing = one_stage({}), one_stage({ON_DOG: ((0.9, 0.01), speck)})
    trail = Trail(case(blind, labels_of(speck)), 0, 0.5)
    assert find_remedies(trail, retrace=lambda size: blind) == []
    (remedy,) = find_remedies(trail, retrace=lambda size: seeing if size == 256 else blind)
    assert (remedy.advice, remedy.added_boxes) == ("raise the input size from 128 to 256", 1)


@pytest.mark.parametrize("box", [(50, 50, 50, 50), (500, 500, 600, 600), (-10, -10, 300, 300)])
@pytest.mark.parametrize("trace", [one_stage(SURE), one_stage(SURE, points=True), with_rpn(PROPOSED, SURE)])
@pytest.mark.parametrize("settings", [{}, {"top_k": 0}])
def test_an_empty_or_outlying_box_is_explained_too(trace, box, settings):
    odd = case(trace, labels_of(box), **settings)
    trail = Trail(odd, 0, 0.5)
    assert trail.explanation().cause.is_miss
    assert find_remedies(trail) == []
    assert trace.model.class_names[likeliest_label(odd.replay, np.array(box))] in ("dog", "cat")


@pytest.mark.parametrize("scores", [(0.01, 0.8), (0.01, 0.02)])
def test_a_drawn_box_takes_the_likeliest_class_even_under_the_floor(scores):
    for trace in (answered(scores), one_stage({ON_DOG: (scores, DOG)})):
        assert trace.model.class_names[likeliest_label(trace.replay(), np.array(DOG))] == "cat"


def test_a_lineage_runs_from_the_cell_to_the_boxes_it_suppressed():
    answers = {ON_DOG: ((0.9, 0.01), WIDE), BESIDE_DOG: ((0.7, 0.01), LOOSE)}
    replay = with_rpn({ON_DOG: (0.8, DOG), BESIDE_DOG: (0.9, LOOSE)}, answers).replay()
    lineage = lineage_of(replay, ON_DOG, 1)
    assert [line.title for line in lineage.lines] == [
        "Level",
        "Anchor",
        "Proposal",
        "RoI",
        "Scores",
        "Regression",
        "NMS",
    ]
    assert lineage.lines[0].text == "P4, stride 16, cell (3, 3)"
    assert lineage.lines[4].text == "dog 0.90, background 0.09, cat 0.01"
    np.testing.assert_allclose([lineage.anchor, lineage.proposal, lineage.box], [DOG, DOG, WIDE], atol=1e-3)
    assert lineage.victims.sources.tolist() == [BESIDE_DOG]
    np.testing.assert_allclose(lineage.victim_overlaps, [7 / 9], atol=1e-5)
    freed = replay.trace.replay(replace(replay.settings, nms_iou=0.8))
    assert not len(lineage_of(freed, ON_DOG, 1).victims)


def test_a_remedy_reaches_the_exact_top_k_from_a_rank_that_is_only_bounded(monkeypatch):
    monkeypatch.setattr("detviz.pipeline.dense._MOST_COUNTED", 0)
    monkeypatch.setattr("detviz.pipeline.dense._RANKING_DEPTH", {"level": 2})
    ahead = dict.fromkeys((FAR, FAR + 1, FAR - 1), ((0.9, 0.95), CORNER))
    trail = Trail(case(one_stage(SURE | ahead), ONE_DOG, top_k=1), 0, 0.5)
    assert "ranks 4 or worse on its level" in trail.explanation().text
    assert [(remedy.setting, remedy.value) for remedy in find_remedies(trail)] == [("top_k", 7)]
