"""Soft-NMS and NMS across classes, in the window."""

import numpy as np
import pytest
from PySide6.QtWidgets import QComboBox
from toy_detectors import ColourDetector, QueryDetector

from detviz.ops.boxes import iou
from detviz.paths import RESOURCES

PHOTO = RESOURCES / "samples" / "all-together.jpg"


def choose(user, text):
    (combo,) = [each for each in user.window.findChildren(QComboBox) if each.isVisible() and each.findText(text) >= 0]
    combo.activated.emit(combo.findText(text))
    user.settle()


def test_the_player_decays_the_scores_down_to_those_of_the_detections(launch):
    user = launch(PHOTO, model=ColourDetector())
    view = user.go("nms")
    choose(user, "Soft-NMS")
    assert user.slider("Soft-NMS σ") and not user.slider("NMS IoU").isEnabled()
    view.one_group.click()
    nms = user.workspace.replay.nms
    assert (nms.scores < nms.candidates.scores).any()
    for number, score in enumerate(nms.kept.scores[:40], 1):
        view.player.go(number)
        user.settle()
        step = view.step
        assert step.before[step.kept] == pytest.approx(score, abs=1e-5)
        assert (np.diff(step.before[step.queue]) <= 1e-6).all()
        if (row := view.compared) is not None:
            decayed = step.before[row] * np.exp(-(iou(*nms.candidates.boxes[[row, step.kept]]) ** 2) / 0.5)
            assert step.after[row] == pytest.approx(decayed, abs=1e-5)
            assert user.window.explorer.formula.lines[-1].endswith(f"/ 0.5) = {step.after[row]:.3f}")


def test_a_detector_without_nms_gains_the_stage_with_the_setting(launch):
    user = launch(PHOTO, model=QueryDetector())
    before = len(user.workspace.replay.nms.survivors)
    user.go("scores")
    choose(user, "NMS across classes")
    user.enter("NMS IoU", 0.2)
    assert user.go("nms").player.last == len(user.workspace.replay.nms.survivors) < before
    choose(user, "No NMS")
    assert "nms" not in user.window.strip.chips
