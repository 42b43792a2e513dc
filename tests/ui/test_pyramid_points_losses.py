import shutil

import numpy as np
import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from torch import nn
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator

import detviz
from detviz.detectors.torchvision import dissection
from detviz.detectors.torchvision.devices import as_tensor
from detviz.detectors.weights import load_network, weights_path
from detviz.ops.boxes import area, centres
from detviz.paths import RESOURCES
from detviz.ui.stages.losses.focal import loss_at
from detviz.ui.stages.pyramid.layout import MapKind
from detviz.workspace.runner import Runner


@pytest.fixture
def unlabelled(tmp_path):
    return shutil.copy(RESOURCES / "samples" / "cat.jpg", tmp_path / "plain.jpg")


@torch.no_grad()
def torchvisions_losses(family, workspace):
    objects = workspace.objects
    target = {"boxes": torch.tensor(objects.boxes).float(), "labels": torch.tensor(objects.labels)}
    network = load_network(weights_path(family))[0].train()
    return [float(term) for term in network([as_tensor(workspace.photo.pixels, "cpu")], [target]).values()]


def totals(view):
    return [term.total for term in view.losses.terms]


def values(bars):
    return [bar.value for bar in bars.bars]


def test_faster_rcnns_pyramid_and_losses(launch, monkeypatch):
    monkeypatch.setattr(dissection, "MOST_COPY_PIXELS", 1_000_000)
    user = launch()
    view, workspace = user.go("pyramid"), user.workspace
    diagram = view.diagram
    user.click(diagram.board.to_photo(centres(diagram.tiles[1, MapKind.SUM].place)))
    lateral, upsampled, total = (
        view.diagram.tiles[1, step].values for step in (MapKind.LATERAL, MapKind.UPSAMPLED, MapKind.SUM)
    )
    np.testing.assert_array_equal(lateral + upsampled, total)
    cell = view.diagram.cell(1, view.diagram.spot_at(view.pointer)[1])
    assert all(f"{each[cell]:.3f}" in user.inspector for each in (lateral, upsampled, total))
    assert "the making of P4" in user.legend()

    user.pick(view.mode, 1)
    wanted = 4 + np.log2(np.sqrt(area(view.trace.transform.to_input(workspace.objects.boxes))) / 224)
    user.click(centres(workspace.objects.boxes[0]))
    assert workspace.selection.truth == 0
    assert rf"\lfloor {wanted[0]:.2f} \rfloor" in user.window.explorer.formula.lines[-1]
    assert values(view.bars) == np.bincount(wanted.clip(3, 5).astype(int) - 3, minlength=4).tolist()
    for kind in (1, 2):
        user.pick(view.kind, kind)
        assert sum(values(view.bars)) == len(workspace.replay.proposals.kept)
    assert values(view.bars)[-1] == 0  # nothing is pooled from P6

    user.pick(view.mode, 2)
    assert [copy.stage is not None for copy in view.rivals.copies] == [False, True, True]
    assert view.bars.bars[0].text.startswith("over ")
    assert 0 < values(view.bars)[1] < values(view.bars)[2]
    assert "21 times the pixels" in user.inspector

    view = user.go("losses")
    first, cards = totals(view), view.large.spots()
    assert {"RPN class", "RPN box", "Head class", "Head box", *(f"{each:.3f}" for each in first)} < set(
        view.large.texts
    )
    assert len({card.left() for card in cards}) == len({card.top() for card in cards}) == 2
    assert "Random draw 1" in user.inspector
    QTest.mouseClick(view.redraw, Qt.MouseButton.LeftButton)
    user.settle()
    assert "Random draw 2" in user.inspector
    assert totals(view)[0] != first[0]
    for index in range(4):
        user.pick(view.mode, 0)
        QTest.mouseClick(view.large, Qt.MouseButton.LeftButton, pos=cards[index].center().toPoint())
        user.settle()
        assert view.map.sums.sum() == pytest.approx(totals(view)[index])
        assert sum(values(view.bars)) == pytest.approx(1)
    assert "/ 512 =" in user.inspector


def test_retinanets_losses_follow_gamma_and_the_photo(launch):
    user = launch(model="retinanet")
    view, workspace = user.go("losses"), user.workspace
    assert totals(view) == pytest.approx(torchvisions_losses("retinanet", workspace), rel=1e-3)
    assignment = view.map.term.examples.assignment
    assert f"{(assignment == -1).sum():,} background to {(assignment >= 0).sum():,} foreground" in user.inspector
    _, plain, focal = (row[0] for row in view.shares.drawing.rows)
    assert plain > 0.5 > focal

    shares = [view.shares.drawing.rows[2][0] for _ in user.slide("Focus γ", 0.3, 0.1, 0)]
    assert focal < shares[0] < shares[1] < shares[2] == pytest.approx(plain)
    p = np.linspace(0.1, 0.9, 5)
    np.testing.assert_allclose(loss_at(p, view.large.drawing.params), -np.log(p))
    view.uses_alpha.click()
    user.enter("Focus γ", 2)
    assert view.map.sums.sum() == pytest.approx(totals(view)[0], rel=1e-3)

    user.pick(view.mode, 1)
    term = view.map.term
    worst = term.values.argmax()
    user.click(view.trace.transform.to_photo(centres(term.examples.input_boxes[worst])))
    assert workspace.selection.source == worst
    assert f"its loss: {term.values[worst]:.3g}" in user.tags()

    workspace.go_to(2)
    user.settle()
    assert view.map.term.predicted is workspace.replay.trace.dense.logits
    assert len(view.losses.targets) == 1


def test_fcos_points_and_losses(launch):
    user = launch(model="fcos")
    view, workspace = user.go("points"), user.workspace
    frame, dense, best = view.trace.transform, view.dense, workspace.replay.detections
    cell, point = dense.grid.cell(best.sources[0]), centres(dense.grid.input_boxes[best.sources[0]])
    assert view.maps["confidence"][cell.row, cell.column] == pytest.approx(best.scores[0])
    left = point[0] - frame.to_input(best.boxes[0])[0]
    assert f"L {left:.0f}" in user.tags()

    user.pick(view.mode, 2)
    user.click(frame.to_photo(point))
    x1, y1, x2, y2 = np.abs(
        view.labels.targets.input_boxes[view.labels.assignment[best.sources[0]]] - np.tile(point, 2)
    )
    assert f"< {max(x1, y1, x2, y2):.1f} <" in user.formula
    user.pick(view.mode, 4)
    assert user.formula.endswith(f"= {np.sqrt(min(x1, x2) / max(x1, x2) * min(y1, y2) / max(y1, y2)):.2f}")
    assert user.canvas.captions.colour_bar[0] == "true centerness"
    user.pick(view.mode, 2)
    assert "wins" in user.inspector
    near = view.labels.positives
    assert sum(values(view.plots.levels)) == len(view.plots.dots.data) == len(near)
    user.command("Textbook form")
    assert set(near) < set(view.labels.positives)

    user.pick(view.mode, 3)
    curve = user.window.explorer.curve.plot.curve
    view.centerness.click()
    user.settle()
    unranked = workspace.replay.detections
    np.testing.assert_allclose(
        unranked.scores**2, 1 / (1 + np.exp(-dense.logits[unranked.sources, unranked.labels])), 1e-5
    )
    assert [found.sources.tolist() for found in view.rankings] == [best.sources.tolist(), unranked.sources.tolist()]
    assert "ranked without centerness" in user.legend()
    assert user.window.explorer.curve.plot.curve.scores[0] > curve.scores[0]

    view = user.go("losses")
    assert totals(view) == pytest.approx(torchvisions_losses("fcos", workspace), rel=1e-3)
    workspace.set_textbook(True)
    for index, words in enumerate(["^{0.0}", "t^*)^2", r"-t \log p"]):
        view.show_term(index)
        user.settle()
        assert words in user.formula


def test_a_photo_without_labels_and_a_model_without_a_pyramid(launch, unlabelled):
    user = launch(unlabelled, model="fcos")
    user.pick(user.go("points").mode, 2)
    assert "no labels" in user.inspector
    user.go("losses")
    assert "no labels" in user.inspector
    user.pick(user.go("pyramid").mode, 1)
    assert "cat" in user.view.members.names

    backbone = nn.Sequential(nn.Conv2d(3, 8, 16, 16))
    backbone.out_channels = 8
    network = RetinaNet(backbone, 3, 64, 96, anchor_generator=AnchorGenerator(((32,),), ((1.0,),)))
    user.workspace.use_runner(Runner(detviz.load_detector(network, "cpu")))
    user.settle()
    assert "without torchvision's feature pyramid" in user.inspector
    assert "no detections" in user.inspector
    assert not user.workspace.notices


def test_the_levels_of_the_detections_follow_the_sliders(launch, unlabelled):
    user = launch(unlabelled, model="fcos")
    view, workspace = user.go("pyramid"), user.workspace
    user.pick(view.mode, 1)
    before = sum(values(view.bars))
    user.enter("Confidence", 0.1)
    assert sum(values(view.bars)) == workspace.matched.shown(0.1) > before
    user.pick(view.kind, 1)
    before = sum(values(view.bars))
    user.enter("NMS IoU", 0.9)
    assert sum(values(view.bars)) == len(workspace.replay.detections) > before


def test_a_detector_without_focal_loss_shows_its_terms_instead(launch):
    user = launch()
    view = user.go("losses")
    view.mode.group.button(2).click()
    user.settle()
    assert view.mode.index == 0 and user.formula.count("+") == 3
