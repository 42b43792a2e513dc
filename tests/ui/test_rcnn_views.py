"""Selective search, the warp and mining, on quarter-size samples: R-CNN takes seconds at full size."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from torchvision.ops import box_iou

from detviz.detectors.rcnn.detector import RcnnDetector
from detviz.ops import selective_search
from detviz.ops.boxes import area, centres, iou
from detviz.paths import RESOURCES
from detviz.ui.widgets.pictures import rgb_image

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(scope="module")
def small_samples(tmp_path_factory):
    folder, samples = tmp_path_factory.mktemp("small"), RESOURCES / "samples"
    labels = json.loads((samples / "labels.json").read_text())
    for image in labels["images"]:
        small = Image.open(samples / image["file_name"]).reduce(4)
        small.save(folder / image["file_name"], quality=95)
        image["width"], image["height"] = small.size
    for annotation in labels["annotations"]:
        annotation["bbox"] = [value / 4 for value in annotation["bbox"]]
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def overlaps(first, second):
    return box_iou(torch.tensor(first).float(), torch.tensor(second).float()).numpy()


def test_search_plays_the_merges_that_gave_the_regions(launch, small_samples):
    user = launch(small_samples, model="fast-rcnn")
    view, workspace = user.go("proposals"), user.workspace
    search = selective_search.search(workspace.photo.pixels)
    assert f"{len(search.boxes)} distinct regions" in user.inspector
    source = next(each for each in range(20, 99) if search.origin(each)[0] > 6)
    workspace.select_source(source)
    user.settle()
    np.testing.assert_array_equal(view.boxes[-1], search.boxes[source])
    hierarchy = search.hierarchies[search.origin(source)[0]]
    similarities = hierarchy.merges.similarities[view.step - 1]
    assert [bar.value for bar in view.similarity.bars.bars] == similarities.tolist()
    assert view.similarity.shared.getData()[1].sum() / 6 == pytest.approx(similarities[0], abs=1e-5)
    assert f"Region {source + 1} " in user.inspector

    view.player.go(0)
    user.settle()
    sizes = []
    while view.step < view.player.last:  # each click on a patch goes to the next merge that it is part of
        user.click([20.5, 30.5])
        x1, y1, x2, y2 = view.boxes[-1]
        assert x1 <= 20 < x2 and y1 <= 30 < y2
        sizes.append(area(view.boxes[-1]))
    assert len(sizes) > 2 and sizes == sorted(sizes) and sizes[-1] == workspace.photo.pixels[..., 0].size

    user.pick(view.mode, 1)
    user.enter("Proposals kept", 5)
    assert "the first 5 kept" in user.inspector and len(view.drawn()) == 5


def test_warp_shows_the_crop_the_labels_and_a_batch(launch, small_samples, detector_named):
    user = launch(small_samples, model="rcnn")
    assert user.go("proposals").player.last > 5
    view = user.go("warp")
    workspace, network = user.workspace, detector_named("rcnn").network
    user.drag([10, 8], [38, 64], shift=True)
    image = torch.tensor(workspace.photo.pixels).permute(2, 0, 1) / 255
    crop = network.warp(image, torch.tensor(workspace.selection.drawn)[None])[0]
    assert view.sheet.crops.images == [rgb_image(crop.mul(255).round().byte().permute(1, 2, 0).numpy())]
    assert [line[-4:] for line in user.window.explorer.formula.lines] == ["4.00", "2.00"]

    objects, regions = workspace.objects, workspace.replay.proposals.kept.boxes
    overlap = overlaps(np.vstack([regions, objects.boxes]), objects.boxes)
    user.pick(view.mode, 1)
    positives = int((overlap.max(axis=1) >= 0.5).sum())
    assert (
        view.plot_title.text() == f"Fine-tuning: {positives} positive, 0 ignored, {len(overlap) - positives} negative"
    )

    view.svm.combo.setCurrentText("cat")
    user.pick(view.mode, 2)
    negatives = int((overlap[:, np.array(objects.names) == "cat"].max(axis=1) < 0.3).sum())
    ignored = len(overlap) - negatives - 2
    assert view.plot_title.text() == f"The cat SVM: 2 positive, {ignored} ignored, {negatives} negative"
    assert {"positive", "ignored", "negative"} <= user.legend()

    user.pick(view.mode, 3)
    first = view.batch
    assert (overlap[first].max(axis=1) >= 0.5).tolist() == [True] * 32 + [False] * 96
    assert (view.sheet.crops.title, len(view.sheet.crops.images)) == ("32 positives + 96 negatives", 128)
    QTest.mouseClick(user.window.explorer.canvases[1], LEFT, pos=view.sheet.frames[40].center().toPoint())
    assert workspace.selection.source == first[40]
    QTest.mouseClick(view.another, LEFT)
    assert set(view.batch) != set(first)


def test_without_labels_the_warp_still_crops_and_mining_says_what_it_needs(launch, small_samples, tmp_path):
    Image.open(small_samples / "cat.jpg").reduce(2).save(tmp_path / "alone.png")
    user = launch(tmp_path / "alone.png", model="rcnn")
    view = user.go("warp")
    assert [image.width() for image in view.sheet.crops.images] == [128]
    assert not view.mode.isEnabled()
    assert "needs labelled photos" in user.go("mining").message.text()


def test_mining_shows_true_margins_and_keeps_its_features(launch, small_samples, detector_named, monkeypatch):
    user = launch(small_samples, model="rcnn")
    QTest.mouseClick(user.window.places["mining"], LEFT)
    user.window.flush()
    page = user.window.page
    user.command("Stop")
    assert page.progress.text() == "Stopped: 0 of 4 photos ready"
    user.enter("Regions each", 40)
    outcome = page.mining.outcome
    assert page.classes.combo.currentText() == "person (5)"
    assert (len(outcome.positives), outcome.held_out.sum()) == (4, 1)
    assert page.curves.title.text() == "COCO AP on 1 held-out photo, with 1 object"
    assert "The curve is on astronaut.jpg" in page.inspector.toPlainText()
    assert page.curves.curves == [outcome.rounds[1].held_out.examples, outcome.rounds[0].held_out.examples]
    user.pick(page.measured_as, 1)
    assert page.curves.curves[0] is outcome.rounds[1].held_out.detections

    worst = page.gallery.crops.crop_at(0)
    frame, warping = detector_named("rcnn").warping(np.asarray(Image.open(worst.entry.path).convert("RGB")))
    (margin,) = outcome.rounds[0].svm.margins(warping.features(frame.to_input(worst.box[None]), None))
    assert float(worst.caption.split()[0]) == pytest.approx(margin, abs=0.006)
    if worst.beside is not None:
        assert worst.caption.endswith((f"IoU {iou(worst.box, worst.beside):.2f}", "cat"))
    # Both boundaries are exact: an added negative's place gives its margins before the round and after it.
    plane, now = page.boundary.drawing, outcome.rounds[1]
    added = plane.clouds[-1].places
    np.testing.assert_allclose(added[:, 0], now.svm.added_margins, atol=1e-4)
    np.testing.assert_allclose(added @ plane.line[:2] + plane.line[2], now.margins[now.svm.added], atol=1e-4)

    view = user.go("scores")
    user.pick(view.mode, 3)
    assert view.large.drawing.clouds[-1].places[0, 0] == pytest.approx(user.workspace.replay.detections.scores[0])
    user.go("mining")

    with monkeypatch.context() as patch:
        patch.delattr(RcnnDetector, "warping")
        page.classes.show_index(0)
        user.pick(page.measured_on, 1)
    assert len(page.mining.outcome.positives) == 2
    assert page.curves.title.text() == "COCO AP on 2 fitted photos, with 2 objects"
    assert not user.workspace.notices

    crop = page.gallery.crops.crop_at(0)
    page.gallery.opened.emit(crop)
    user.settle()
    assert (user.workspace.current.name, user.window.explorer.stage) == (crop.entry.name, "warp")
    assert centres(user.workspace.selected_region()).tolist() == centres(crop.box).tolist()
