"""The compiled loops draw on an image, and Qt on a pixmap: Qt is their oracle."""

import numpy as np
import pytest
from looking import pixels_of
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QPixmap

from detviz.ops import raster
from detviz.ui import theme
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.pictures import heat_colours
from detviz.ui.widgets.sketch import Sketch

SIDE = 200
pytestmark = pytest.mark.usefixtures("qapp")


def drawn(draw, by_qt=False, ratio=1, scale=1, shift=(0, 0)):
    raster.warm_up()
    side = round(SIDE * ratio)
    device = QPixmap(side, side) if by_qt else QImage(side, side, QImage.Format.Format_RGB32)
    device.setDevicePixelRatio(ratio)
    device.fill(QColor(0x404040))
    with QPainter(device) as painter:
        draw(Sketch(painter, QRectF(0, 0, SIDE, SIDE), scale, np.array(shift, float)))
    return pixels_of(device.toImage() if by_qt else device).astype(int)


def assert_as_qt(draw, **view):
    own, qts = drawn(draw, **view), drawn(draw, by_qt=True, **view)
    assert (qts != 64).any()
    assert np.count_nonzero((np.abs(own - qts) > 3).any(axis=-1)) <= 5  # Qt leaves the odd corner of a thin box out


def random_boxes(count, least=0):
    generator = np.random.default_rng(count)
    corners = generator.integers(-70, 140, (count, 2))
    return np.hstack([corners, corners + generator.integers(least, 60, (count, 2))]).astype(float)


@pytest.mark.parametrize(("width", "ratio"), [(1, 1), (2, 1), (4, 1), (1, 2), (2, 2)])
def test_boxes_lie_where_qt_draws_them(width, ratio):
    boxes = random_boxes(30, least=4)
    assert_as_qt(lambda sketch: sketch.boxes(boxes, theme.HIT, width), ratio=ratio, scale=2, shift=(9, -5))


@pytest.mark.parametrize("ratio", [1, 2])
def test_grids_dots_and_clipped_maps_lie_where_qt_draws_them(ratio):
    values = np.random.default_rng(0).random((30, 40))

    def draw(sketch):
        with clipped(sketch, np.array([10, 20, 90, 300])):
            sketch.heat(values, np.array([-31, -17, 129, 133]), "", (0, 1), 0.6)
            sketch.boxes(np.array([0, 30, 50, 60]), theme.HIT)
        sketch.grid(np.arange(-20, 130, 7), np.arange(-20, 130, 9), theme.CANDIDATE)
        sketch.dots(random_boxes(40)[:, 2:], theme.SELECTED, 6, 0.8)

    assert_as_qt(draw, ratio=ratio, scale=2, shift=(4, 6))


@pytest.mark.parametrize("ratio", [1, 1.5, 2])
def test_a_crowd_adds_up_to_its_boxes_drawn_one_by_one(ratio):
    boxes, view = random_boxes(60), {"ratio": ratio, "scale": 1.7, "shift": (3.2, -8.6)}
    singly = drawn(lambda sketch: [sketch.boxes(box, theme.HIT, 1, 0.4) for box in boxes], **view)
    np.testing.assert_allclose(drawn(lambda sketch: sketch.crowd(boxes, theme.HIT, 0.4), **view), singly, atol=3)


def test_boxes_and_dots_at_no_real_place_spoil_nothing():
    wild = np.array([[np.nan] * 4, [-np.inf, -1e30, np.inf, 1e30], [1e12, 5, 2e12, 9], [-900, -900, -800, -800]])

    def draw(sketch):
        sketch.boxes(wild, theme.MISS)
        sketch.crowd(wild, theme.HIT, 1)
        sketch.dots(wild[:, :2], theme.HIT)

    assert (drawn(draw) == 64).all()


def test_a_heat_map_is_blended_at_its_opacity():
    pixels = drawn(lambda sketch: sketch.heat(np.array([[np.nan, 0.5, 9]]), np.array([0, 0, 150, 9]), "", (0, 1), 0.6))
    np.testing.assert_allclose(pixels[4, [25, 75, 125]], 0.6 * heat_colours()[[0, 127, 255]] + 0.4 * 64, atol=2)


@pytest.mark.parametrize(("count", "by_qt"), [(1, True), (1, False), (50, False)])
def test_labelled_objects_are_dashed_on_every_side(count, by_qt):
    pixels = drawn(lambda sketch: sketch.boxes(np.tile([20, 20, 180, 180], (count, 1)), theme.TRUTH, 1), by_qt)[..., 0]
    for side in (pixels[20, 20:180], pixels[180, 20:180], pixels[20:180, 20], pixels[20:180, 180]):
        assert 0.5 < np.mean(side > 200) < 0.75
