import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from patches import write_patches
from spoiling import spoil
from toy_detectors import ColourDetector

import detviz
from detviz.evaluation.scoring import Scoring
from detviz.explain.audit import LIKELY, mended
from detviz.explain.findings import Findings
from detviz.explain.parting import first_parting
from detviz.explain.runs import detector_run
from detviz.explain.two_trails import trails_of


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return detviz.load_labels(write_patches(tmp_path_factory.mktemp("my data") / "set", 30))


def test_every_action_gives_the_figure_that_it_promised(labels):
    labels, _ = spoil(labels, 0, 0.15)
    run = detector_run(labels, detector := ColourDetector(), input_size=128, nms_iou=0.9).at(0.11)
    findings = Findings(labels, run, detviz.compare(labels, run.results, run.results, iou=0.3).rules).with_reruns()
    measured = [action for action in findings.actions if action.interval]
    assert {action.kind for action in measured} >= {"input", "thresholds"}
    for action in measured:
        part, changes = labels.subset(action.photos), dict(action.changes)
        settings = {"input_size": 128, "nms_iou": 0.9} | ({} if action.kind == "thresholds" else changes)
        results = detviz.run_detector(part, detector, **settings)
        if action.kind == "labels":
            part = mended(part, [each for each in findings.suspects if each.score >= LIKELY])
        if action.kind == "thresholds":
            own = dict(getattr(changes["confidence"], "by_class", ()))
            shown = [own.get(name, float(changes["confidence"])) for name in labels.class_names]
            kept = results.take(results.scores >= np.broadcast_to(shown, 2)[results.classes])
            found = detviz.evaluate(part, kept, iou=0.3).objects["found"]
            assert action.after == pytest.approx(2 * found.sum() / (len(found) + len(kept)))
        else:
            assert action.after == pytest.approx(detviz.evaluate(part, results, iou=0.3).mean_ap)
        assert action.interval.low <= action.gain <= action.interval.high
    choosing, measuring = findings.trial.halves
    assert not set(choosing.photos) & set(measuring.photos)


def test_the_first_step_at_which_two_runs_part(labels):
    detector, photo = ColourDetector(), labels.images[0].path
    trace = detector.trace(photo)
    usual, shifted = trace.replay(), replace(trace, head=replace(trace.head, logits=trace.head.logits - 1))
    padded = replace(shifted, transform=replace(trace.transform, padded=(256, 288)))
    others = {
        "the input size": detector.trace(photo, 192).replay(),
        "the padding": padded.replay(),
        "the scores": shifted.replay(),
        "NMS": trace.replay(nms_iou=0.95),
        "the detection limit": trace.replay(max_detections=1),
    }
    assert {step: first_parting(usual, other).step for step, other in others.items()} == dict(
        zip(others, others, strict=True)
    )
    assert first_parting(usual, detector.trace(photo).replay()) is None
    assert first_parting(usual, replace(trace, transform=padded.transform).replay()) is None


def test_a_lost_object_has_both_trails(labels):
    runs = [detector_run(labels, ColourDetector(), **settings).at(0.11) for settings in ({}, {"max_detections": 1})]
    changed = detviz.compare(labels, runs[0].results, runs[1].results, iou=0.3, confidence=0.11)
    row = int(changed.lost_rows[0])
    trails = trails_of(labels, runs, [row], Scoring("coco", 0.3, None))[row]
    assert trails.parting.step == "the detection limit" and "B loses it at Detections" in str(trails)
    assert [title for title, _, line in trails.steps if line.lost] == ["Detections"]


def test_a_report_holds_no_path_fetches_nothing_and_keeps_names_as_text(labels, tmp_path):
    results = detviz.run_detector(labels, ColourDetector())
    name, root = "<script>alert(1)</script>", labels.source
    images = tuple(replace(image, name=f'C:\\Users\\me\\"><img src=x>{image.name}') for image in labels.images)
    labels = replace(labels, class_names=(name, "{{ 7*7 }}"), images=images).noting(
        f"Took names from {root}/data.yaml."
    )
    detviz.write_report(out := tmp_path / "report.html", detviz.advise(labels, results, iou=0.3))
    tags, addresses, texts = set(), [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            addresses.extend(value for key, value in attributes if key in ("href", "src"))

        handle_data = staticmethod(texts.append)

    Reader().feed(page := out.read_text())
    assert not tags & {"script", "img", "link"} and {name, "{{ 7*7 }}"} <= {text.strip() for text in texts}
    assert addresses and all(each.startswith("data:image/jpeg") for each in addresses)
    assert "Took names from data.yaml." in texts and not re.search(r"my data|Users|pytest-|url\(|http:|https:", page)
