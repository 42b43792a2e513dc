"""F5 takes the files as they are now."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from detviz.paths import RESOURCES

SAMPLES, WEIGHTS = RESOURCES / "samples", RESOURCES / "weights"


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(SAMPLES, tmp_path / "photos"))


def hits(metrics, confidence=0.5):
    return {key.name: metrics.tally(key, confidence)[0] for key in metrics.image_of}


def blank(path, size=None):
    with Image.open(path) as image:
        size = size or image.size
    Image.new("RGB", size, "grey").save(path)


def test_every_overwritten_photo_is_run_again(launch, folder):
    user = launch(folder)
    page = user.go("compare")
    before, current = hits(user.workspace.metrics), user.workspace.current.path
    changed = {current.name: 0, "cat.jpg": 0}
    assert len(changed) == 2 and all(before[name] and hits(page.second.metrics[1])[name] for name in changed)
    for name in changed:
        blank(folder / name)
    user.command("Run again")
    assert hits(user.workspace.metrics) == before | changed
    assert all(changed.items() <= hits(metrics).items() for metrics in page.second.metrics)
    assert (user.workspace.photo.pixels == 128).all() and not user.workspace.matched.shown(0.5)
    assert not user.workspace.notices


def test_a_photo_leaves_the_figures_while_it_cannot_be_read(launch, folder):
    user = launch(folder)
    before = hits(user.workspace.metrics)
    (folder / "cat.jpg").unlink()
    user.command("Run again")
    assert before.keys() - hits(user.workspace.metrics).keys() == {"cat.jpg"}
    shutil.copy(SAMPLES / "cat.jpg", folder)
    user.command("Run again")
    assert hits(user.workspace.metrics) == before


def test_a_labelled_photo_of_a_new_size_is_named(launch, folder):
    user = launch(folder)
    blank(folder / "cat.jpg", (200, 100))
    user.command("Run again")
    assert "changed size: cat.jpg" in user.workspace.notices[-1]


def test_retrained_weights_are_loaded_at_the_same_settings(launch, tmp_path):
    shutil.copy(WEIGHTS / "resnet18.safetensors", tmp_path)
    weights = Path(shutil.copy(WEIGHTS / "fcos.safetensors", tmp_path / "best.safetensors"))
    user = launch(SAMPLES, weights, model=None)
    user.enter("NMS IoU", 0.25)
    page = user.go("compare")
    page._chosen_by_user = True
    page.second.choose(weights)
    user.settle()
    runners = user.workspace.runner, page.second.runner
    user.command("Run again")
    assert (user.workspace.runner, page.second.runner) == runners

    shutil.copy(WEIGHTS / "retinanet.safetensors", weights)
    user.command("Run again")
    reloaded = (user.workspace.dataset_run.pool.model, page.second.runner.detector.info)
    assert [model.architecture.losses for model in reloaded] == [("Class", "Box")] * 2
    assert user.workspace.settings == replace(user.workspace.model.defaults, nms_iou=0.25)


def test_a_file_of_detections_is_read_again(launch, tmp_path):
    found = Path(shutil.copy(Path(__file__).parents[1] / "fixtures/released/exports/detect.json", tmp_path))
    user = launch(SAMPLES / "cat.jpg", model=None, detections=found)
    assert hits(user.workspace.metrics) == {"cat.jpg": 1}
    content = json.loads(found.read_text())
    content["annotations"][0]["score"] = 0.1
    found.write_text(json.dumps(content))
    user.command("Run again")
    assert hits(user.workspace.metrics) == {"cat.jpg": 0}


def test_mining_describes_an_overwritten_photo_again(launch, folder):
    user = launch(folder / "cat.jpg", model="rcnn")
    described = user.go("mining").mining.described
    before = described[folder / "cat.jpg"]
    user.command("Run again")
    assert described[folder / "cat.jpg"] is before
    shutil.copy(SAMPLES / "astronaut.jpg", folder / "cat.jpg")
    user.command("Run again")
    assert (described[folder / "cat.jpg"].object_features != before.object_features).any()
