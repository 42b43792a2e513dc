"""What the window keeps from frame to frame, or prepares ahead, must never show."""

import shutil
import subprocess
import sys
import threading
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter

from detviz.ui import theme
from detviz.ui.export import picture_bytes
from detviz.ui.intake import SAMPLES
from detviz.ui.preloading import preload
from detviz.ui.widgets.pictures import heat_colours
from detviz.ui.widgets.sketch import Sketch


def pixels_of(image):
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


def drawn(draw):
    image = QImage(200, 200, QImage.Format.Format_RGB32)
    image.fill(0x404040)
    with QPainter(image) as painter:
        draw(Sketch(painter, QRectF(image.rect()), 1, np.zeros(2)))
    return pixels_of(image)


def test_a_heat_map_is_blended_at_its_opacity(qapp):
    pixels = drawn(lambda sketch: sketch.heat(np.array([[np.nan, 0.5, 9]]), np.array([0, 0, 150, 9]), "", (0, 1), 0.6))
    np.testing.assert_allclose(pixels[4, [25, 75, 125]], 0.6 * heat_colours()[[0, 127, 255]] + 0.4 * 64, atol=2)


@pytest.mark.parametrize("count", [1, 50])
def test_labelled_objects_are_dashed_on_every_side_however_many(qapp, count):
    pixels = drawn(lambda sketch: sketch.boxes(np.tile([20, 20, 180, 180], (count, 1)), theme.TRUTH, 1))[..., 0]
    for side in (pixels[20, 20:180], pixels[180, 20:180], pixels[20:180, 20], pixels[20:180, 180]):
        assert 0.5 < np.mean(side > 200) < 0.75


def test_the_window_opens_without_numba_or_torch():
    program = "import sys, detviz.ui.window, detviz.ui.stages.detections; print({'numba', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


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


def test_tags_axes_and_titles_stay_text_in_an_svg(launch):
    user = launch(SAMPLES / "cat.jpg")
    tag = user.tags()[0]
    texts = {text.strip() for text in ElementTree.fromstring(picture_bytes(user.window.page, True)).itertext()}
    assert {tag, "hit", "0.25", "recall", user.window.explorer.curve.title.text()} <= texts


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


def test_closing_is_refused_once_while_detections_are_being_exported(launch, tmp_path):
    user, go_on = launch(SAMPLES / "cat.jpg"), threading.Event()
    user.workspace.network.submit("busy", lambda _: go_on.wait(30), print)
    user.window.exporter.save_detections(tmp_path / "out.json")
    was_closed = user.window.close()
    go_on.set()
    user.settle()
    assert not was_closed and "Still writing out.json" in user.workspace.notices[-1]
    assert (tmp_path / "out.json").exists() and user.window.close()
