"""The network's diagram."""

import numpy as np
import pytest
from looking import pixels_of
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from safetensors.numpy import load_file

from detviz.paths import RESOURCES
from detviz.ui.shell.intake import SAMPLES
from detviz.ui.stages.network.cards import losses_plate


def cards_of(user):
    return {card.title: card for card in user.view.diagram.drawing.cards}


def click(user, name, on_losses=False):
    diagram = user.go("network").diagram
    drawing = diagram.drawing
    place = [card.title for card in drawing.cards].index(name)
    frame = diagram.layout_of(drawing).cards[place]
    frame = losses_plate(frame, drawing.nodes[place].block.losses)[0] if on_losses else frame
    QTest.mouseClick(diagram, Qt.MouseButton.LeftButton, pos=(frame.center() * diagram.scale).toPoint())
    user.settle()
    return user.window.explorer.stage


def test_it_shows_the_traces_shapes_and_opens_each_stage(launch):
    user = launch(SAMPLES / "cat.jpg")
    diagram, replay = user.go("network").diagram, user.workspace.replay
    cards, trace = cards_of(user), replay.trace
    assert cards["Resize"].shape == "3×{1}×{0} input".format(*trace.transform.padded)
    assert "×".join(map(str, trace.levels[0].features.shape)) in cards["Feature pyramid"].shape
    assert "to 512×" in cards["Backbone"].shape  # ResNet-18's own last stage, not the pyramid's
    assert cards["RPN"].shape.startswith(f"{len(trace.dense.logits):,} scores")
    assert cards["Box head"].thumbnail.bars[0].text == f"{replay.detections.scores[0]:.2f}"
    assert diagram.drawing.regions == len(replay.proposals.kept)
    layout = diagram.layout_of(diagram.drawing)
    inside = [
        card.title for card, frame in zip(cards.values(), layout.cards, strict=True) if layout.loop.contains(frame)
    ]
    assert inside == ["RoIAlign", "Box head"]
    assert all(card.is_on_path for card in cards.values())

    loser = np.flatnonzero(replay.nms.suppressor >= 0)[0]
    user.workspace.select_source(int(replay.nms.candidates.sources[loser]), int(replay.nms.candidates.labels[loser]))
    user.settle()
    assert [name for name, card in cards_of(user).items() if not card.is_on_path] == ["Detections"]
    assert cards_of(user)["NMS"].thumbnail.tag == "dropped" and "suppressed by" in user.inspector
    assert [click(user, "Proposals"), click(user, "Box head", on_losses=True)] == ["proposals", "losses"]


@pytest.mark.parametrize(("name", "head"), [("faster-rcnn", "roi_heads."), ("fcos", "head.")])
def test_a_heads_weights_are_those_in_its_file(detector_named, name, head):
    tensors = load_file(RESOURCES / "weights" / f"{name}.safetensors")
    counts = detector_named(name).count_weights()
    assert counts.get("Box head", counts.get("Head")) == sum(
        each.size for key, each in tensors.items() if key.startswith(head)
    )
    assert counts["Backbone"] == pytest.approx(11_176_512, rel=0.001)  # ResNet-18 without its classifier


def test_another_detector_morphs_out_of_the_last(launch, detector_named):
    user = launch(SAMPLES / "cat.jpg")
    user.go("network")
    user.window.model_button.choose(detector_named("fcos"))
    user.settle()
    diagram = user.view.diagram
    assert (
        "The head now runs once for the whole image" in user.view.caption() and "Gone: RPN, RoIAlign" in user.inspector
    )
    diagram.morph.start()
    frames = []
    for share in (0, 0.5, 1):
        diagram.morph.setCurrentTime(round(share * diagram.morph.duration()))
        frames.append(pixels_of(diagram.grab().toImage()))
    assert not np.array_equal(*frames[:2]) and not np.array_equal(*frames[1:])
    assert diagram.layout_of(diagram.drawing).loop is None


def test_anchors_are_no_news_after_an_rpn(launch, detector_named):
    user = launch(SAMPLES / "cat.jpg")
    user.go("network")
    user.window.model_button.choose(detector_named("retinanet"))
    user.settle()
    assert "Gone: RPN" in user.view.caption() and "New" not in user.view.caption()
