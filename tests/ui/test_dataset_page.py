import json
import shutil

import numpy as np
import pytest
from coco_cases import random_case, write_case
from looking import cut_off
from PySide6.QtCore import QPointF, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QComboBox, QFileDialog

import detviz
from detviz.datasets.reading import Reading
from detviz.datasets.tables import Results
from detviz.ui.pages.dataset.page import TABS
from detviz.ui.shell.intake import SAMPLES
from detviz.workspace.dataset.analysis import NMS_IOUS
from detviz.workspace.dataset.photo_order import Sorting
from detviz.workspace.events import Change

LEFT = Qt.MouseButton.LeftButton


def click(user, widget, spot=None):
    QTest.mouseClick(widget, LEFT, pos=QPointF(widget.rect().center() if spot is None else spot).toPoint())
    user.settle()


def open_tab(user, name):
    page = user.window.page if user.window.place == "dataset" else user.go("dataset")
    click(user, page.bar, page.bar.tabRect(list(TABS).index(name)).center())
    assert not cut_off(user.window)
    return page.tab


def click_plot(user, plot, x, y):
    click(user, plot.viewport(), plot.view_box.mapViewToScene(QPointF(x, y)))


def click_cell(user, view, row, column):
    view.scrollTo(index := view.model().index(row, column))
    click(user, view.viewport(), view.visualRect(index).center())


def choose(user, menu, text):
    menu.setCurrentText(text)
    menu.activated.emit(menu.currentIndex())
    user.settle()


def summary(user):
    return " ".join(user.window.page.summary.inspector.toPlainText().split())


def crops(tab):
    model = tab.boxes.gallery.crops
    return [model.crop_at(index) for index in range(model.count)]


def remap(user, source, target):
    tab = open_tab(user, "Mapping")
    click_cell(user, tab.view, list(tab.targets).index(source), 1)
    (menu,) = [menu for menu in tab.view.findChildren(QComboBox) if menu.isVisible()]
    menu.hidePopup()
    choose(user, menu, target)
    return tab


@pytest.fixture
def cocoapi(launch, data):
    return launch(model=None, labels=data / "cocoapi-100/labels.json", detections=data / "cocoapi-100/detections.json")


@pytest.fixture
def cats(launch, data):
    folder = data / "survey-cats"
    return launch(
        folder / "images",
        model=None,
        labels=folder / "gts_vocpascal_format",
        detections=folder / "dets_classname_abs_xyx2y2",
        reading=Reading(box_format="xyxy"),
    )


@pytest.fixture
def small(launch, tmp_path):
    """Three cats and a dog on two absent photos; in rank: hit, duplicate, hit, a dog taken for a cat."""

    def open_with(extra=()):
        places = [(1, 1, 0), (1, 1, 100), (2, 1, 0), (2, 2, 100)]
        labels = {
            "images": [{"id": id, "file_name": f"{id}.jpg", "width": 200, "height": 100} for id in (1, 2)],
            "categories": [{"id": 1, "name": "<b>cat"}, {"id": 2, "name": "dog"}],
            "annotations": [
                {"id": id, "image_id": image, "category_id": category, "bbox": [x, 0, 50, 50]}
                for id, (image, category, x) in enumerate(places, 1)
            ],
        }
        found = [(1, 0, 0.9), (1, 5, 0.8), (2, 0, 0.7), (2, 100, 0.6), *extra]
        results = [{"image_id": i, "category_id": 1, "bbox": [x, 0, 50, 50], "score": score} for i, x, score in found]
        paths = write_case(tmp_path, labels, results)
        return launch(model=None, labels=paths[0], detections=paths[1])

    return open_with


def test_the_page_shows_cocos_published_figures_and_exports_them(cocoapi, tmp_path):
    page = cocoapi.go("dataset")
    assert "COCO mAP 69.70 at match IoU 0.50 COCO mAP 50.46 over" in summary(cocoapi)
    assert (
        "AP 50.46 AR at 1 38.68 AP50 69.70 AR at 10 59.37 AP75 57.30 AR at 100 59.54 AP small 58.56 AR small 63.98 "
        "AP medium 51.94 AR medium 56.64 AP large 50.14 AR large 56.43"
    ) in summary(cocoapi)
    cocoapi.enter("Match IoU", 0.75)
    assert "mAP 57.30 at match IoU 0.75" in summary(cocoapi)

    click(cocoapi, page.summary.export)
    dialog = page.summary.findChild(QFileDialog)
    dialog.fileSelected.emit(str(tmp_path / "figures.csv"))
    dialog.reject()
    cocoapi.settle()
    assert '"coco","","AP",0.50458' in (tmp_path / "figures.csv").read_text("utf-8-sig")


def test_the_ten_curves_areas_are_cocos_published_figures(cocoapi):
    tab, page = open_tab(cocoapi, "Ten IoUs"), cocoapi.window.page
    areas = np.mean(tab.diagram.drawing.heights, axis=1)
    assert [areas.mean(), areas[0], areas[5]] == pytest.approx([0.504581, 0.696973, 0.572982], abs=1e-6)
    objects = cocoapi.workspace.metrics.matches.objects_per_class
    assert page.classes.count() - 1 == np.count_nonzero(objects) < len(objects)


def test_the_voc_protocols_give_the_surveys_figures(cats):
    page = cats.go("dataset")
    for protocol, iou, figure in ((1, 0.5, "89.58"), (2, 0.5, "88.64"), (1, 0.75, "50.97"), (2, 0.75, "49.24")):
        cats.pick(page.summary.protocol, protocol)
        cats.enter("Match IoU", iou)
        assert f"mAP {figure} at match IoU {iou:.2f}" in summary(cats)
    steps = open_tab(cats, "Step by step")
    click(cats, steps.player.buttons["Last step"])
    assert "49.24 of 49.24" in steps.inspector.toPlainText()
    assert steps.canvas.scene.photo.pixels is not None


def test_the_curve_and_the_offers_set_the_confidence(small):
    user = small()
    tab = open_tab(user, "Curves")
    assert "needs a detector" in tab.sweep_title.text()
    click_plot(user, tab.plot, 0.25, 0.5)
    assert user.workspace.confidence == 0.8
    assert [bar.value for bar in tab.counts.bars] == [1, 1, 3]
    click(user, tab.best)
    assert (user.workspace.confidence, tab.best_title.text()) == (0.7, "Best F1, 0.571")
    click(user, tab.by_precision)
    assert user.workspace.confidence == 0.9
    user.enter("Recall ≥", 0.6)
    assert not tab.by_recall.isEnabled()
    choose(user, user.window.page.classes, "<b>cat")
    click(user, tab.by_recall)
    assert user.workspace.confidence == 0.7


def test_the_player_walks_down_the_ranking(small):
    user = small()
    tab = open_tab(user, "Step by step")
    user.pick(user.window.page.summary.protocol, 1)
    choose(user, user.window.page.classes, "<b>cat")
    for words, legend in (
        (("<b>cat 0.900 on 1.jpg", "Hit: IoU 1.00", "1 / 1", "1 / 3", "33.33"), {"free object", "hit"}),
        (("IoU 0.82, but", "1 / 2", "(0.333, 0.500)", "33.33"), {"free object", "taken earlier", "false alarm"}),
        (("on 2.jpg", "2 / 3 = 0.667", "55.56 of 55.56"), {"free object", "hit"}),
        (("touches no labelled", "(0.667, 0.500)"), {"taken earlier", "false alarm"}),
    ):
        assert all(part in tab.inspector.toPlainText() for part in words)
        assert set(tab.canvas.captions.legend) == legend
        click(user, tab.player.buttons["Step on"])
    click_plot(user, tab.plot, 1 / 3, 0.5)
    assert tab.player.step == 2


def test_cells_and_bars_open_their_own_boxes_and_a_crop_its_photo(small):
    user = small()
    tab = open_tab(user, "Classes")
    assert [tab.names[number] for number in tab.order] == ["dog", "<b>cat"]
    header = tab.view.horizontalHeader()
    click(user, header.viewport(), QPointF(header.sectionViewportPosition(tab.headings.index("hits")) + 20, 8))
    assert [tab.text(number, "hits") for number in tab.order] == ["2", "0"]
    click_cell(user, tab.view, 0, tab.headings.index("false alarms"))
    assert [crop.caption for crop in crops(tab)] == ["<b>cat 0.80", "<b>cat 0.60"]
    user.enter("Confidence", 0.65)
    assert len(crops(tab)) == 1
    user.enter("Confidence", 0.5)

    tab = open_tab(user, "Confusion")
    assert tab.matrix.counts.tolist() == [[2, 0, 1], [1, 0, 0], [1, 0, 0]]
    assert tab.boxes.title.text() == "dog taken for <b>cat"
    click(user, tab.matrix.viewport(), tab.matrix.frame_of((0, 2)).center())
    click_cell(user, tab.boxes.gallery, 0, 0)
    assert (user.workspace.current.name, user.workspace.selection.truth, user.window.place) == ("1.jpg", 1, None)

    tab = open_tab(user, "Errors")
    assert [bar.value for bar in tab.counts.bars] == [1, 0, 0, 1, 0, 1]
    assert tab.costs.bars[0].text == "50.00"  # the dog's AP goes from 0 to 100
    user.enter("Confidence", 0.85)
    click(user, tab.counts, tab.counts.slots()[3].center())
    assert not crops(tab)
    click(user, tab.costs, tab.costs.slots()[3].center())
    click_cell(user, tab.boxes.gallery, 0, 0)
    assert user.workspace.selected_box().tolist() == [5, 0, 55, 50]


def test_a_gallery_holds_still_during_a_drag_and_catches_up_at_rest(small, monkeypatch):
    user = small()
    tab = open_tab(user, "Classes")
    click_cell(user, tab.view, 1, tab.headings.index("false alarms"))
    monkeypatch.setattr("detviz.workspace.workspace.REST", 0.5)
    user.workspace.set_confidence(0.65)
    user.window.flush()
    assert len(crops(tab)) == 2 and tab.boxes.detail.text().startswith("1 box")
    assert not user.window.drawn()
    user.settle()
    assert [crop.caption for crop in crops(tab)] == ["<b>cat 0.80"]


def test_the_cap_says_what_it_cuts_and_can_be_raised(small):
    user = small([*[(1, 150, 0.5)] * 120, (1, 100, 0.1)])
    page = user.go("dataset")
    assert "cap of 100 for each image and class left out 23 detections in 1 image" in summary(user)
    assert "AR at 100 33.33" in summary(user)
    page.summary.inspector.anchorClicked.emit(QUrl("go:cap"))
    user.settle()
    assert "left out" not in summary(user)
    assert "AR at 123 50.00" in summary(user)


def test_a_files_classes_can_be_mapped_again(small):
    user = small()
    assert "No detections for 1 labelled class" in open_tab(user, "Mapping").inspector.toPlainText()
    tab = remap(user, "<b>cat", "dog")
    assert user.workspace.metrics.curves.class_aps.tolist() == [0, 0.25]
    assert tab.view.item(0, 2).text() == "your choice"
    click(user, tab.reset)
    assert user.workspace.metrics.curves.class_aps[1] == 0


def test_a_thousand_classes_scroll_and_the_gallery_lays_out_only_a_batch(launch, tmp_path):
    labels, results = write_case(tmp_path, *random_case(0, 300, 1200, 10, 30))
    user = launch(model=None, labels=labels, detections=results)
    matrix = open_tab(user, "Confusion").matrix
    matrix.verticalScrollBar().setValue(matrix.verticalScrollBar().maximum())
    rows, columns = matrix.in_view()
    assert matrix.side >= 19 and rows[-2] == matrix.order[-1] and rows[-1] == columns[-1] == 1200
    tab = open_tab(user, "Errors")
    click(user, tab.costs, tab.costs.slots()[4].center())
    gallery = tab.boxes.gallery
    before = gallery.crops.rowCount()
    gallery.scrollToBottom()
    assert before < gallery.crops.rowCount() < gallery.crops.count


def test_the_list_filters_and_sorts(launch, data, tmp_path):
    for split, names in (("train", ("000005", "000007")), ("val", ("000009", "000012", "000016"))):
        (tmp_path / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"ImageSets/Main/{split}.txt").write_text("\n".join(names))
        for folder, suffix in (("JPEGImages", "jpg"), ("Annotations", "xml")):
            (tmp_path / folder).mkdir(exist_ok=True)
            for name in names:
                shutil.copy(data / f"voc2007-trainval/{folder}/{name}.{suffix}", tmp_path / folder)
    (found := tmp_path.parent / "found.json").write_text("[]")
    user = launch(tmp_path, model=None, detections=found)
    strip = user.window.filmstrip

    def listed():
        return [int(user.workspace.dataset.photos[index].path.stem) for index in strip.photos.order]

    strip.header.sortings[Sorting.ERRORS].trigger()
    assert listed() == [9, 5, 7, 12, 16]  # with no detections, the errors are the objects: 4, 3, 1, 1 and 1
    user.command("Previous photo")
    assert user.workspace.current.name == "000009.jpg"
    choose(user, strip.header.classes, "car")
    assert listed() == [7, 12]
    choose(user, strip.header.splits, "val")
    assert (listed(), strip.header.count.text()) == ([12], "1 of 5")
    strip.header.keep.trigger()
    user.settle()
    assert len(user.workspace.metrics.matches.labels.images) == 1
    for name in TABS:
        open_tab(user, name)
    assert "mAP 0.00" in summary(user)


def test_without_labels_the_page_says_what_to_do(small):
    user = small()
    page = user.go("dataset")
    user.command("Close all photos")
    assert page.empty.isVisible() and "need labels" in page.empty.text()
    assert not page.summary.export.isEnabled() and not user.window.filmstrip.header.isVisible()


def test_a_detectors_figures_follow_nms_go_stale_and_leave_out_what_it_lacks(launch, detector_named, tmp_path):
    folder = shutil.copytree(SAMPLES, tmp_path / "photos")
    content = json.loads((folder / "labels.json").read_text())
    next(category for category in content["categories"] if category["name"] == "cat")["name"] = "kitten"
    (folder / "labels.json").write_text(json.dumps(content))
    user = launch(folder)
    workspace, tab = user.workspace, open_tab(user, "Curves")
    assert "Left out 1 class that the model lacks: kitten" in summary(user)
    assert "kitten" in open_tab(user, "Mapping").inspector.toPlainText()
    remap(user, "cat", "kitten")
    assert "Left out" not in summary(user)

    open_tab(user, "Curves")
    sweep = tab.sweep_plot.sweep
    click_plot(user, tab.sweep_plot, 0.91, 100 * sweep.mean_aps.mean())
    assert workspace.settings.nms_iou == 0.9
    labels, detector = workspace.dataset.labels, detector_named("faster-rcnn")
    numbers = np.array(
        [
            labels.class_names.index(n) if n in labels.class_names else -1
            for n in (name.replace("cat", "kitten") for name in detector.info.class_names)
        ]
    )
    replays = [detector.trace(entry.path).replay(nms_iou=0.9).detections for entry in labels.images]
    results = Results.stack((i, found.boxes, found.scores, numbers[found.labels]) for i, found in enumerate(replays))
    expected = detviz.evaluate(labels, results.take(results.classes >= 0), iou=0.5).mean_ap
    assert sweep.mean_aps[list(NMS_IOUS).index(0.9)] == pytest.approx(expected)
    assert workspace.metrics.curves.mean_ap == pytest.approx(expected)

    workspace.change(max_proposals=20)
    user.window.page.follow(Change.THRESHOLDS)
    assert user.window.page.stale.isVisible() and "Stale" in summary(user)
    user.settle()
    assert not user.window.page.stale.isVisible()
