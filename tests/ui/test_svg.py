"""Views exported as SVG."""

import base64
import io
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from looking import pixels_of
from PIL import Image
from PySide6.QtGui import QPainter
from PySide6.QtSvg import QSvgRenderer

from detviz.ui.shell.intake import SAMPLES
from detviz.ui.widgets.pictures import blank_image


def exported(user, folder):
    user.window.exporter.save_picture(folder / "view.svg")
    user.settle()
    return ElementTree.parse(folder / "view.svg").getroot()


def pictures_in(svg):
    """Those that are clipped, which leaves out Qt's own: the plots' backgrounds and markers."""
    links = (element.get("{http://www.w3.org/1999/xlink}href") for element in svg.findall(".//{*}image[@clip-path]"))
    return [np.array(Image.open(io.BytesIO(base64.b64decode(link.split(",")[1]))).convert("RGB")) for link in links]


def test_tags_axes_and_titles_stay_text(launch, tmp_path):
    user = launch(SAMPLES / "cat.jpg")
    tag = user.tags()[0]
    texts = {text.strip() for text in exported(user, tmp_path).itertext()}
    assert {tag, "hit", "Detections"} <= texts
    user.go("proposals")
    assert {"100", "recall", user.view.recall_title.text()} <= {
        text.strip() for text in exported(user, tmp_path).itertext()
    }


def test_a_zoomed_view_holds_only_the_part_of_the_photo_that_it_shows(launch, tmp_path):
    user = launch(SAMPLES / "cat.jpg")
    pixels = user.workspace.photo.pixels
    np.testing.assert_array_equal(pictures_in(exported(user, tmp_path))[0], pixels)
    user.canvas.camera.look_at(np.array([150.0, 100, 200, 140]))
    user.settle()
    with user.window.presenter.showing() as slide, slide.as_figure():
        room = user.canvas.rect().toRectF()
        left, top = np.floor(user.canvas.to_photo(room.topLeft())).astype(int)
        right, bottom = np.ceil(user.canvas.to_photo(room.bottomRight())).astype(int)
    (part,) = pictures_in(exported(user, tmp_path))
    assert part.size < pixels.size / 10
    np.testing.assert_array_equal(part, pixels[top:bottom, left:right])


@pytest.mark.parametrize("place", ["features", "pyramid", "roi", "dataset", "causes"])
def test_the_drawing_looks_like_the_view_without_lines_that_viewers_scale(launch, tmp_path, place):
    user = launch()
    user.go(place)
    assert not exported(user, tmp_path).findall(".//*[@vector-effect]")
    drawn = blank_image(960, 540, 1, opaque=True)
    with user.window.presenter.showing() as slide:
        shown = slide.picture(960)
    with QPainter(drawn) as painter:
        QSvgRenderer(str(tmp_path / "view.svg")).render(painter)
    # In blocks of pixels, since the renderer's font and thin lines differ from the window's.
    first, second = (Image.fromarray(pixels_of(each)).reduce(12) for each in (drawn, shown))
    assert np.mean(np.abs(np.array(first, int) - second).max(axis=-1) > 40) < 0.02


def test_a_name_with_a_control_character_gives_a_valid_file(launch, tmp_path):
    shutil.copy(SAMPLES / "cat.jpg", tmp_path / "odd\x07name.jpg")
    user = launch(tmp_path)
    user.workspace.editor.add("cat", np.array([0, 0, 400, 300]))
    user.go("dataset").show_tab("Step by step")
    user.settle()
    assert "odd name.jpg" in "".join(exported(user, tmp_path).itertext())
