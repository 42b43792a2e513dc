"""The Queries and Prompt stages, and the field for words, through the real window."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from seeded_transformers import seeded, seeded_detector

from detviz import load_detector
from detviz.ops.boxes import centres
from detviz.paths import RESOURCES

SAMPLES = RESOURCES / "samples"


def press(user, widget, place):
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=place.center().toPoint())
    user.settle()


def test_a_query_is_followed_through_its_layers_and_its_matching(launch):
    user = launch(SAMPLES, model=seeded_detector("detr"))
    view, workspace = user.go("queries"), user.workspace
    layers, (query, label) = (
        workspace.replay.trace.queries.layers,
        (workspace.selection.source, workspace.selection.label),
    )
    assert f"Query {query}, after layer 3 of 3" in user.inspector and "Fate: kept, at rank 1" in user.inspector
    assert not user.window.prompt.isVisible()

    press(user, view.sheet, view.sheet.frames()[0])
    assert f"{workspace.model.class_names[label]} {layers[0].keys[query, label]:.2f}" in user.tags()
    assert "Layer 1 of 3" in user.tags() and "Only the last layer's answer counts" in user.inspector
    level = layers[0].looks.level
    user.hover(workspace.replay.trace.transform.to_photo(level.to_input(np.array([2, 1]))))
    assert f"Cell (2, 1) gets {layers[0].looks.weights(query)[1, 2]:.2%}" in user.inspector

    user.pick(view.mode, 2)
    matching = view.matching
    assert len(matching.targets) == 5 and f"{matching.total:.3f}".replace("-", "−") in user.inspector
    user.click(centres(workspace.objects.boxes[2]))
    assert (workspace.selection.truth, workspace.selection.source) == (2, matching.queries[2])
    assert f"Query {matching.queries[2]} with cat 1" in user.inspector and "Matched." in user.inspector
    other, target, cell = next(each for each in view.costs.cells() if matching.assignment[each[0]] < 0)
    press(user, view.costs, cell)
    assert "Not matched." in user.inspector and f"{abs(matching.costs[other, target]):.3f}" in user.inspector
    view.player.go(3)
    user.settle()
    assert view.matching is not matching


def test_sampled_points_and_a_photo_without_labels(launch, tmp_path):
    (tmp_path / "cat.jpg").write_bytes((SAMPLES / "cat.jpg").read_bytes())
    user = launch(tmp_path / "cat.jpg", model=seeded_detector("rt-detr"))
    view = user.go("queries")
    assert "It reads only 24 points of E3, E4, E5" in user.inspector
    view.player.go(0)
    user.settle()
    assert {"its start", "sampled point, its area by weight"} <= user.legend()
    user.pick(view.mode, 2)
    assert "This photo has no labels" in user.inspector


def test_boxes_and_the_map_follow_typed_words_with_no_new_pass(launch):
    model, processor = seeded("owl-vit")
    detector, passes = load_detector(model, "cpu", processor=processor), []
    user = launch(SAMPLES, model=detector)
    field, workspace = user.window.prompt.field, user.workspace
    assert field.text() == "cat, person" and workspace.model.class_names == ("cat", "person")  # the labelled classes
    user.go("prompt")
    workspace.set_confidence(0.3)
    detector.network.owlvit.vision_model.register_forward_hook(lambda *_: passes.append(1))

    field.end(False)
    QTest.keyClicks(field, ", <b>hat,")
    user.settle()
    assert field.text() == "cat, person, <b>hat," and workspace.model.class_names == ("cat", "person", "<b>hat")
    assert "“<b>hat”" in user.tags() and "with “<b>hat”" in user.inspector
    wanted = detector.with_prompt("cat, person, <b>hat").trace(SAMPLES / "all-together.jpg").replay().detections
    np.testing.assert_array_equal(workspace.replay.detections.scores, wanted.scores)
    assert not passes and workspace.confidence == 0.3

    QTest.keyClicks(field, "x" * 20)
    user.settle()
    assert "too long" in user.window.prompt.problem.text() and len(workspace.model.class_names) == 3
    field.selectAll()
    QTest.keyClick(field, Qt.Key.Key_Delete)
    user.settle()
    assert not user.window.prompt.problem.isVisible() and len(workspace.model.class_names) == 3
    assert not workspace.notices


def test_a_dropped_folder_is_loaded_and_the_menu_offers_the_published_models(launch, tmp_path):
    for part in seeded("detr"):
        part.save_pretrained(tmp_path / "mine")
    user = launch(SAMPLES, model=seeded_detector("owl-vit"))
    assert user.window.prompt.field.text() == "cat, red flag, a man"
    user.drop(tmp_path / "mine")
    assert user.workspace.model.title == "mine" and "queries" in user.window.stages
    assert not user.workspace.notices and not user.window.prompt.isVisible()
    menu = user.window.model_button.menu()
    menu.aboutToShow.emit()
    texts = [action.text().removesuffix(" to download") for action in menu.actions()]
    assert {"DETR ResNet-50\tCOCO · 159 MB", "OWL-ViT B/32\tany words · 586 MB"} <= set(texts)
