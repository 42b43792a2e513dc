"""Present, figures for slides, and the window's panels."""

from xml.etree import ElementTree

import numpy as np
from looking import pixels_of
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtTest import QTest

from detviz.ops.boxes import intersection
from detviz.ui.shell.intake import SAMPLES

NO_BUTTON = Qt.MouseButton.NoButton


def on_screen(user, widget, point):
    presenter = user.window.presenter
    return QPointF(presenter.mapFromScene(widget.mapTo(presenter.slide, point)))


def test_a_slide_is_live_and_gives_everything_back(launch):
    user = launch(SAMPLES / "astronaut.jpg")
    window, view = user.window, user.go("nms")
    homes = [(each, each.parentWidget(), each.geometry()) for each in (view.player, window.thresholds.nms_iou)]
    window.present(True, full_screen=False)
    user.settle()
    slide, screen = window.presenter.slide, window.presenter.viewport()
    assert not window.strip.isVisible() and window.presenter.size() == window.size()
    assert slide.title.text() == "NMS" and slide.caption.text.startswith("Step 1:")

    before = pixels_of(window.grab().toImage())
    term = next(path for name, path in slide.formula.parts() if name.startswith("intersection"))
    user.mouse(
        screen,
        QEvent.Type.MouseMove,
        on_screen(user, slide.formula, term.boundingRect().center()),
        NO_BUTTON,
        NO_BUTTON,
    )
    user.settle()
    shared = intersection(*view.nms.candidates.boxes[[view.step.kept, view.compared]])
    np.testing.assert_array_equal(user.canvas.lit.place, shared)
    assert pixels_of(window.grab().toImage()).mean() < before.mean()

    button = view.player.buttons["Step on"]
    QTest.mouseClick(screen, Qt.MouseButton.LeftButton, pos=on_screen(user, button, QPointF(9, 9)).toPoint())
    user.settle()
    assert slide.caption.text.startswith("Step 2:")
    user.command("Textbook form")
    assert r"\geq" in slide.formula.formula.lines[-1]

    user.command("Stop")
    assert window.strip.isVisible() and not window.presenter.is_on
    assert all(
        each.isVisible() and (each.parentWidget(), each.geometry()) == (home, place) for each, home, place in homes
    )


def test_a_list_on_a_slide_opens_within_the_screen(launch):
    user = launch(SAMPLES / "cat.jpg")
    combo = user.go("network").followed.combo
    user.window.present(True)
    user.settle()
    combo.showPopup()
    assert combo.view().window().geometry().bottom() <= user.window.screen().geometry().bottom()
    combo.hidePopup()


def test_the_detector_changes_under_a_slide(launch, detector_named):
    user = launch(SAMPLES / "cat.jpg")
    user.go("nms")
    user.window.present(True, full_screen=False)
    user.window.model_button.choose(detector_named("fcos"))
    user.settle()
    slide = user.window.presenter.slide
    assert slide.isAncestorOf(user.view.player) and slide.source.text().startswith("FCOS")
    user.window.present(False)
    user.settle()
    assert user.window.explorer.isAncestorOf(user.view.player)


def test_a_figure_has_the_chosen_parts_and_no_controls(launch, tmp_path):
    user = launch(SAMPLES / "astronaut.jpg")
    user.go("nms")
    user.enter("NMS IoU", 0.6)

    def words():
        user.window.exporter.save_picture(tmp_path / "figure.svg")
        user.settle()
        return " ".join(" ".join(ElementTree.parse(tmp_path / "figure.svg").getroot().itertext()).split())

    text = words()
    assert all(each in text for each in ("NMS IoU 0.60", "Step 1: keep", "(A) drops", "wait"))
    assert not any(each in text for each in ("Textbook", "precision", f"1 / {user.view.player.last}"))
    user.window.presenter.toggle_part("formula")
    assert "(A) drops" not in words()
    assert user.view.player.isVisible() and user.window.explorer.isAncestorOf(user.canvas)


def test_panels_fold_away_and_larger_text_keeps_the_mouse_true(launch):
    user = launch(SAMPLES / "cat.jpg")
    user.command("Only the figure")
    assert user.canvas.width() * user.canvas.height() > 0.8 * 1280 * 720
    user.command("Only the figure")
    assert user.window.explorer.curve.isVisible()
    user.window.panels.set_text_scale(1.5)
    user.settle()
    middle, (width, _) = user.canvas.rect().toRectF().center(), user.workspace.photo.size
    assert abs(user.canvas.to_photo(middle)[0] - width / 2) < 2
    np.testing.assert_allclose(user.canvas.to_photo(user.canvas.to_screen(np.array([30, 40]))), [30, 40])


def test_the_tabs_turn_under_a_slide_and_the_classes_give_map(launch):
    user = launch(SAMPLES)
    page = user.go("dataset")
    user.workspace.set_match_iou(0.8)
    user.command("Present")
    for _ in range(3):
        user.command("Next tab")
    assert user.window.presenter.slide.title.text() == "Classes"
    mean = 100 * user.workspace.metrics.curves.mean_ap
    assert 0 < mean < 100 and page.exhibit("").formula.lines[0].endswith(f"= {mean:.2f}")
