"""Any detector, through every view, page, explanation, export and command. A new family adds itself to DETECTORS."""

import copy
import json
import shutil
from functools import cache, partial
from xml.etree import ElementTree

import numpy as np
import pytest
from looking import shared_swatches
from PIL import Image
from PySide6.QtWidgets import QCheckBox, QTabBar
from seeded_graphs import box_graph, classic_graph
from seeded_networks import seeded_ssd
from seeded_transformers import seeded_detector
from seeded_yolos import checkpoint, export
from toy_detectors import ColourDetector, QueryDetector, colour_boxes

from detviz import load_detector
from detviz.cli.app import main
from detviz.datasets.images import read_image
from detviz.detectors import capabilities
from detviz.detectors.catalogue import BUNDLED
from detviz.explain.causes import possible_causes
from detviz.ops.boxes import centres
from detviz.paths import RESOURCES
from detviz.pipeline.fate import Outcome
from detviz.ui.shell.export import MOST_FRAMES
from detviz.ui.widgets.controls import Choice, Menu, Slider
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.steps import Steps

PHOTO = RESOURCES / "samples" / "all-together.jpg"
DETECTORS = {**dict.fromkeys(BUNDLED), "colours": ColourDetector, "queries": QueryDetector}
DETECTORS["ssd"] = lambda: load_detector(seeded_ssd("ssdlite320_mobilenet_v3_large"), "cpu")
DETECTORS |= {kind: partial(seeded_detector, kind) for kind in ("detr", "rt-detr", "owl-vit")}
DETECTORS["yolo"] = lambda: load_detector(checkpoint("yolov10n"), "cpu")
DETECTORS["onnx-points"] = lambda: load_detector(export("yolo26n", nms=False))
DETECTORS["onnx-anchors"] = lambda: load_detector(classic_graph())
DETECTORS["onnx-boxes"] = lambda: load_detector(box_graph("table"), class_names=["ant", "bee", "cat"])
DETECTORS["function"] = lambda: load_detector(colour_boxes, class_names=["red", "green"])
DETECTORS["tiles"] = lambda: ColourDetector().tiled(320)


@pytest.fixture(scope="module", params=DETECTORS)
def detector(request, detector_named):
    """It runs once on each photo at each size, since some take seconds."""
    make = DETECTORS[request.param]
    detector = make() if make else copy.copy(detector_named(request.param))
    run = detector.run
    once = cache(lambda content, shape, size: run(np.frombuffer(content, np.uint8).reshape(shape), size, None))
    detector.run = lambda pixels, size, _progress: once(pixels.tobytes(), pixels.shape, size)
    return detector


@pytest.fixture
def folder(detector, tmp_path):
    """The photo, labelled with the detector's best box, a speck, a sliver, and a box of another class."""
    found, names = detector.trace(PHOTO).replay().detections, detector.info.class_names
    x1, y1, x2, y2 = found.boxes[0].tolist()
    best, other = int(found.labels[0]), len(names) - 1 - (found.labels[0] == len(names) - 1)
    objects = [
        (best, [x1, y1, x2 - x1, y2 - y1]),
        (best, [5, 5, 3, 3]),
        (best, [9, 300, 700, 8]),
        (other, [99, 99, 300, 200]),
    ]
    labels = {
        "images": [{"id": 1, "file_name": PHOTO.name}],
        "categories": [{"id": label + 1, "name": names[label]} for label in (best, int(other))],
        "annotations": [{"image_id": 1, "category_id": int(label) + 1, "bbox": box} for label, box in objects],
    }
    (tmp_path / "data").mkdir()
    shutil.copy(PHOTO, tmp_path / "data")
    (tmp_path / "data" / "labels.json").write_text(json.dumps(labels))
    return tmp_path / "data"


@pytest.fixture
def user(launch, detector, folder):
    user = launch(folder, model=detector)
    user.workspace.set_confidence(float(user.workspace.replay.detections.scores[0]) - 0.01)
    user.settle()
    yield user
    assert not user.workspace.notices and not user.window.failures


def test_it_describes_what_it_records(detector):
    info, trace = detector.info, detector.trace(PHOTO)
    replay, transform = trace.replay(), trace.transform
    assert tuple(step.info for step in replay.steps) == info.steps
    assert {step.stage for step in info.steps} <= set(info.stages)
    assert {block.lap for block in info.architecture.blocks} - {None} == set(trace.timings)
    assert trace.priors.kind is info.prior
    assert trace.input_pixels.shape == (*transform.padded[::-1], 3)
    needs = {
        "losses": capabilities.HasLosses,
        "pyramid": capabilities.HasPyramid,
        "warp": capabilities.HasRegionFeatures,
    }
    assert all(isinstance(detector, needs[stage]) for stage in info.stages if stage in needs)
    # The photo lies on the input where the transform says.
    left, top, right, bottom = transform.to_input(np.array([0, 0, *transform.photo])).round().astype(int)
    thumbnails = [
        Image.fromarray(each).resize((12, 8))
        for each in (trace.input_pixels[top:bottom, left:right], read_image(PHOTO))
    ]
    assert np.abs(np.subtract(*thumbnails, dtype=int)).max() <= 4


def test_every_box_has_a_fate_that_agrees_with_the_steps(detector):
    trace = detector.trace(PHOTO)
    usual = trace.replay().nms.candidates
    replay = trace.replay(top_k=3, max_proposals=40, max_detections=2, score_floor=float(np.median(usual.scores)))
    kept = set(zip(replay.detections.sources.tolist(), replay.detections.labels.tolist(), strict=True))
    assert kept
    for source, label in {*kept, *zip(usual.sources[:200].tolist(), usual.labels.tolist(), strict=False)}:
        step, fate = replay.last_step(source, label)
        passed = step.kept(np.array([label]))
        is_passed = passed.row_of(source, None if step in replay.box_steps else label) is not None
        assert (fate.outcome is Outcome.KEPT) == is_passed == ((source, label) in kept)
    np.testing.assert_allclose(
        replay.box(*next(iter(kept))), replay.detections.boxes[replay.detections.row_of(*next(iter(kept)))], atol=1e-3
    )


def visible(parent, kind):
    return [each for each in parent.findChildren(kind) if each.isVisible() and each.isEnabled()]


def use_the_mouse(user):
    for point in (centres(user.workspace.objects.boxes[0]), (1, 1), (767, 511)):
        user.hover(point)
        user.click(point)
    assert user.inspector and "nan" not in user.inspector.split()


def test_every_stage_with_every_control(user, detector):
    assert user.window.stages == detector.info.stages
    offered = set()
    for stage in user.window.stages:
        view, side = user.go(stage), user.window.explorer.sidebar
        assert view.about and user.window.strip.chips[stage].count
        use_the_mouse(user)
        modes = visible(side, Choice)[view.has_textbook :][:1]
        for index in range(len(modes[0].group.buttons()) if modes else 1):
            if modes and modes[0].group.button(index).text() == "Alternatives":
                continue  # it runs the backbone on sixteen times the pixels
            if modes and modes[0].group.button(index).isHidden():
                continue
            for choice in modes:
                user.pick(choice, index)
            for choice in (each for each in visible(side, Choice) if each not in modes):
                user.pick(choice, len(choice.group.buttons()) - 1)
            for menu in (menu for menu in visible(side, Menu) if menu.name != "Tiles"):  # that is another detector
                menu.combo.setCurrentIndex(menu.combo.count() - 1)
                menu.combo.activated.emit(menu.combo.count() - 1)
                user.settle()
            user.workspace.change(nms=detector.info.defaults.nms)
            for slider in visible(side, Slider):
                offered.add(slider.name)
                # Not to more regions or another input, which would only run the network for longer.
                value = slider.high if slider.name == "Channel" else slider.low
                slider.box.setValue(slider.value if slider.name == "Input size" else value)
                user.settle()
                slider.reset.click()
            user.settle()
            user.hover((300, 200))
            assert not shared_swatches(user.canvas), stage
        for steps in visible(user.window.explorer, Steps):
            for step in range(steps.last + 1):
                user.pick(steps, step)
                user.hover((300, 200))
                assert not shared_swatches(user.canvas), stage
        for switch in visible(side, QCheckBox):
            for _ in range(2):
                switch.click()
                user.settle()
    offered |= {slider.name for slider in visible(user.window.thresholds, Slider)}
    thresholds = {parameter.title for parameter in detector.info.parameters.values() if parameter.drops}
    assert thresholds <= offered
    assert ("NMS IoU" in offered, "Input size" in offered) == (
        "NMS IoU" in thresholds,
        bool(detector.info.input_parameter),
    )


def test_every_object_is_explained_and_every_line_opens_its_stage(user, detector):
    workspace, causes = user.workspace, []
    for index in range(len(workspace.objects)):
        view = user.go("detections")
        view.activate(f"object/{index}")
        user.settle()
        explanation = view.explainer.finding.explanation
        causes.append(explanation.cause)
        assert explanation.text in user.inspector
        assert sum(line.lost for line in explanation.lines) == explanation.cause.is_miss
        assert {line.stage for line in explanation.lines} <= set(detector.info.stages)
    assert not causes[0].is_miss and causes[1] in possible_causes(detector.info)

    view.bars.picked.emit(0)
    user.settle()
    np.testing.assert_allclose(view.lineage.box, workspace.replay.detections.boxes[0], atol=1e-3)
    for line in view.lineage.lines:
        view.trail.picked.emit(line)
        user.settle()
        assert user.window.explorer.stage == line.stage
    user.go("detections")
    user.drag((200, 100), (420, 330), shift=True)
    assert "Your box as" in user.inspector

    page = user.go("causes")
    assert page.breakdown.value.causes(workspace.confidence).tolist() == causes


def test_every_page(user):
    for name, button in user.window.places.items():
        if button.isVisible():
            user.go(name)
            for bar in visible(user.window.page, QTabBar):
                for index in range(bar.count()):
                    bar.setCurrentIndex(index)
                    user.settle()
            assert user.window.place == name
    first, second = user.window.pages["compare"].second.metrics
    assert len(first.matches.labels) == len(second.matches.labels) == 4


def test_the_photo_the_metrics_and_the_exports_agree(user, tmp_path):
    workspace, exporter = user.workspace, user.window.exporter
    floor = float(np.median(workspace.replay.nms.candidates.scores))
    for number, settings in enumerate(
        [{}, {"nms_iou": 0.8, "max_detections": 4, "score_floor": floor}, {"nms": "agnostic"}, {"nms": "soft"}]
    ):
        workspace.change(**settings)
        exporter.save_detections(out := tmp_path / f"{number}.json")
        user.settle()
        found, written = workspace.replay.detections, json.loads(out.read_text())["annotations"]
        np.testing.assert_allclose([each["score"] for each in written], found.scores, atol=1e-4)
        np.testing.assert_allclose([each["bbox"][:2] for each in written], found.boxes[:, :2], atol=0.01)
        is_labelled = np.isin(found.labels, workspace.objects.labels)
        np.testing.assert_array_equal(workspace.metrics.matches.results.boxes, found.boxes[is_labelled])
    workspace.reset()
    for stage in user.window.stages:
        user.go(stage)
        exporter.save_picture(out := tmp_path / f"{stage}.svg")
        user.settle()
        assert ElementTree.parse(out).getroot().tag.endswith("svg")
    if "nms" in user.window.stages:
        workspace.change(score_floor=float(workspace.replay.nms.candidates.scores[:4][-1]) - 1e-4)
        user.go("nms")
        exporter.save_animation(tmp_path / "nms.gif")
        user.settle()
        assert Image.open(tmp_path / "nms.gif").n_frames == min(visible(user.window, Player)[0].last + 1, MOST_FRAMES)


def test_every_command(detector, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("detviz.detectors.loading.load_detector", lambda *_: detector)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert stop.value.code == 0, err
        return json.loads(out or "null")

    run("detect", folder, "--out", tmp_path / "found.json")
    of_file = run("eval", "--labels", folder, "--detections", tmp_path / "found.json", "--json")
    assert of_file["mAP"] == run("eval", "--labels", folder, "--model", "any", "--json")["mAP"] > 0
    confidence = detector.trace(PHOTO).replay().detections.scores[0] - 0.01
    assert [row["found"] for row in run("explain", folder, "--confidence", confidence, "--json")][:2] == [True, False]


def test_a_letterboxed_box_and_its_cell_land_on_the_photo(launch, tmp_path):
    pixels = np.zeros((200, 512, 3), np.uint8)
    pixels[68:100, 160:192, 0] = 255  # just the cell in column 5 and row 7, once halved and moved down by 78
    Image.fromarray(pixels).save(tmp_path / "square.png")
    user = launch(tmp_path / "square.png", model=ColourDetector())
    np.testing.assert_array_equal(user.workspace.replay.detections.boxes[0], [144, 52, 208, 116])
    user.view.bars.picked.emit(0)
    user.settle()
    np.testing.assert_array_equal(user.view.lineage.cell, [160, 68, 192, 100])
    for stage, text in (("features", "Cell (5, 7)"), ("points", "Point (5, 7) of P4")):
        user.go(stage)
        for corner in ((162, 70), (190, 98)):
            user.hover(corner)
            assert text in user.inspector
