"""What the window keeps from frame to frame, or prepares ahead, must never show."""

import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from looking import pixels_of
from PySide6.QtGui import QColor

from detviz.ui import theme
from detviz.ui.shell.intake import SAMPLES
from detviz.ui.shell.preloading import preload
from detviz.ui.widgets import prose
from detviz.ui.widgets.inspector import Inspector
from detviz.workspace.revising import close_photos


def test_the_window_opens_without_numba_or_torch():
    program = "import sys, detviz.detectors.download, detviz.ui.shell.window, detviz.ui.stages.detections.view\n"
    program += "print({'numba', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120) == "set()\n"


def test_a_change_of_theme_and_back_repaints_all_that_was_kept(launch):
    user, looks = launch(), []
    bars = user.view.bars
    for name in ("dark", "light", "dark"):
        user.window.set_theme(name)
        user.settle()
        looks.append([pixels_of(part.grab().toImage()) for part in (bars, user.window.explorer.curve.plot)])
    np.testing.assert_equal(looks[0], looks[2])
    for dark, light in zip(*looks[:2], strict=True):
        assert dark.mean() < 100 < light.mean()
    assert not (looks[1][0] == QColor(theme.DARK.raised).getRgb()[:3]).all(axis=-1).mean() > 0.01


def test_pages_that_were_prepared_ahead_show_the_same(launch, qtbot):
    plain, prepared = launch(), launch()
    timer = preload(prepared.window)
    qtbot.waitUntil(lambda: not timer.isActive(), timeout=60_000)
    assert {"dataset", "causes", "compare"} <= set(prepared.window.pages)
    assert prepared.window.page is prepared.window.explorer and prepared.workspace.idle
    for place in ("dataset", "causes"):
        first, second = (pixels_of(user.go(place).grab().toImage()) for user in (plain, prepared))
        assert np.mean(first != second) < 0.001


@pytest.mark.parametrize("name", ["cat", "b2 <b>3</b> & 4", "🐈 7", "  12  "])
def test_prose_whose_numbers_change_looks_as_if_it_were_set_anew(qtbot, name):
    def words(a, b, c):
        rows = [(name, f"{a:+.2f}", prose.strong(f"{b:,}")), (prose.link("nms", f"box {b}"), f"{c:.0%}", f"{a:.2g}")]
        ending = prose.note(name, f"{b}", prose.inked(theme.HIT, f" {c:.3f}."), " and so on" * 6)
        return prose.join(prose.heading(f"{b} of {name}"), prose.table(rows), ending)

    followed, generator = Inspector(), np.random.default_rng(0)
    qtbot.addWidget(followed)
    for _ in range(12):
        markup, fresh = words(generator.normal(), int(10 ** generator.uniform(0, 7)), generator.random()), Inspector()
        qtbot.addWidget(fresh)
        for each in (followed, fresh):
            each.resize(240, 200)
            each.present(markup)
        assert followed.toHtml() == fresh.toHtml()
        np.testing.assert_array_equal(*(pixels_of(each.grab().toImage()) for each in (followed, fresh)))


def test_a_paint_that_is_put_off_after_a_long_flush_comes_by_itself(launch, qtbot, monkeypatch):
    user = launch(SAMPLES / "cat.jpg")
    monkeypatch.setattr("detviz.ui.shell.pacing._LONG_MS", -1)  # every flush counts as long
    assert "hit" in user.legend()
    user.workspace.set_confidence(1.0)
    qtbot.waitUntil(lambda: "hit" not in user.canvas.captions.legend)
    qtbot.waitUntil(lambda: not user.window.pacer.owes_paint)


def test_a_photo_that_is_overwritten_gets_a_new_thumbnail(launch, tmp_path):
    for name in ("a", "b"):
        shutil.copy(SAMPLES / "cat.jpg", tmp_path / f"{name}.jpg")
    user = launch(tmp_path)

    def first_card():
        strip = user.window.filmstrip.list
        return pixels_of(strip.viewport().grab(strip.visualRect(strip.model().index(0))).toImage())[10:70, 10:-10]

    user.workspace.go_to(1)
    user.settle()
    before = first_card()
    shutil.copy(SAMPLES / "astronaut.jpg", tmp_path / "a.jpg")
    for index in (0, 1):
        user.workspace.go_to(index)
        user.settle()
    assert np.mean(first_card() != before) > 0.5


def test_photos_of_a_large_dataset_close_in_the_background_and_an_edit_meanwhile_stays(launch, monkeypatch):
    monkeypatch.setattr("detviz.workspace.revising._FEW_PHOTOS", 0)
    user = launch()
    workspace, names = user.workspace, [entry.name for entry in user.workspace.dataset.photos]
    objects = len(workspace.objects)
    close_photos(workspace, [1])
    close_photos(workspace, [3])
    workspace.editor.add("dog", np.array([5, 5, 50, 50]))
    assert len(workspace.dataset.photos) == 4
    user.settle()
    assert [entry.name for entry in workspace.dataset.photos] == [names[0], names[2]]
    assert len(workspace.objects) == objects + 1
    assert len(workspace.metrics.matches.labels.images) == 2


def test_closing_is_refused_once_while_detections_are_being_exported(launch, tmp_path):
    user, go_on = launch(SAMPLES / "cat.jpg"), threading.Event()
    user.workspace.network.submit("busy", lambda _: go_on.wait(30), print)
    user.window.exporter.save_detections(tmp_path / "out.json")
    was_closed = user.window.close()
    go_on.set()
    user.settle()
    assert not was_closed and "Still writing out.json" in user.workspace.notices[-1]
    assert (tmp_path / "out.json").exists() and user.window.close()
