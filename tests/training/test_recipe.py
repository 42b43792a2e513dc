import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import platformdirs
import pytest
import torch
import typer
from PIL import Image
from safetensors.torch import load_file
from typer.testing import CliRunner

from detviz.cli.train import train as train_command
from detviz.datasets.load import load_labels
from detviz.datasets.splits import training_split
from detviz.detectors.weights import FAMILIES, TRUNK_PREFIX, load_network, weights_path
from detviz.errors import Cancelled, InputError
from detviz.training import descent, objectives, photos, recipe, region_scorers

# No smaller canvas: on a CPU, torch's bfloat16 gradient of a strided convolution over a 1×1 map is garbage.
TINY = {"epochs": 1, "batch_size": 2, "canvas": (128, 96), "device": "cpu"}


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(region_scorers, "RANDOM_REGIONS", 6)
    monkeypatch.setattr(region_scorers, "NEAR_REGIONS", 2)
    monkeypatch.setattr(objectives, "ROI_SAMPLES", 8)
    monkeypatch.setattr(objectives, "CROP_SAMPLES", 4)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on work this small, threads mostly wait for one another
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def label_file(tmp_path_factory):
    """Four small photos: three with a block of colour and one with nothing. One class has no example."""
    folder, rng = tmp_path_factory.mktemp("blocks"), np.random.default_rng(0)
    images, annotations = [], []
    for index in range(4):
        rgb = rng.integers(90, 110, (48, 64, 3), np.uint8)
        rgb[:14, 44:] = 0
        if index:
            rgb[16:44, 4 * index : 4 * index + 26, index % 2] = 255
            annotations.append(
                {"id": index, "image_id": index, "category_id": index % 2, "bbox": [4 * index, 16, 26, 28]}
            )
        Image.fromarray(rgb).save(folder / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": 64, "height": 48})
    categories = [{"id": number, "name": name} for number, name in enumerate(["red", "green", "blue"])]
    path = folder / "labels.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


@pytest.fixture
def labels(label_file):
    return load_labels(label_file)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_trains_into_one_self_contained_file(family, labels, tmp_path):
    out = tmp_path / "new" / "mine.safetensors"
    assert recipe.train([family], labels, out, **TINY) == [out]
    assert list(out.parent.iterdir()) == [out]
    network, spec = load_network(out)
    assert (spec.family, spec.class_names, spec.trunk_file) == (family, ("red", "green", "blue"), None)

    before, after = load_file(weights_path("resnet18")), network.state_dict()
    assert all(value.isfinite().all() for value in after.values())
    for name, learns in ("layer1.0.conv1.weight", False), ("layer4.1.conv2.weight", True):
        assert torch.equal(before[TRUNK_PREFIX + name].float(), after[TRUNK_PREFIX + name]) != learns
    if family == "rcnn":
        margins, _ = network(torch.rand(3, 48, 64), torch.tensor([[4.0, 16, 30, 44]]))
        assert margins[0, 2] == region_scorers.NEVER < margins[0, :2].min()


def test_a_resumed_run_equals_an_uninterrupted_one(labels, tmp_path, monkeypatch):
    def interrupt(task, *_):
        if task == "Training":
            raise Cancelled

    families = ["faster-rcnn", "fast-rcnn"]  # the two that draw random samples
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    recipe.train(families, labels, whole, seed=5, **TINY)
    with monkeypatch.context() as patch, pytest.raises(Cancelled):
        patch.setattr(descent, "CHECKPOINT_SECONDS", -1)
        recipe.train(families, labels, parts, seed=5, progress=interrupt, **TINY)
    with pytest.raises(InputError, match="add --resume"):
        recipe.train(families, labels, parts, seed=5, **TINY)
    with pytest.raises(InputError, match="other seed"):
        recipe.train(families, labels, parts, seed=6, resume=True, **TINY)
    (theirs := parts / recipe.SHARED_TRUNK).write_bytes(b"arrived since")
    with pytest.raises(InputError, match=r"resnet18\.safetensors: is a checkpoint"):
        recipe.train(families, labels, parts, seed=5, resume=True, **TINY)
    shutil.copy(whole / recipe.SHARED_TRUNK, theirs)  # as if the run had stopped while it wrote its weights
    recipe.train(families, labels, parts, seed=5, resume=True, **TINY)

    names = sorted(path.name for path in parts.iterdir())
    assert names == ["fast-rcnn.safetensors", "faster-rcnn.safetensors", "resnet18.safetensors"]
    assert [name for name in names if (whole / name).read_bytes() != (parts / name).read_bytes()] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["yolo"], "unknown family 'yolo'"),
        (["fcos", "--resume"], "no unfinished run"),
        (["fcos", "--device", "abacus"], "device abacus"),
        (["fcos", "--split", "val"], "split 'val'"),
        (["fcos", "--start", "nowhere"], "nowhere: no fcos weights"),
    ],
)
def test_the_command_names_what_is_wrong(arguments, cause, label_file, tmp_path):
    app = typer.Typer()
    app.command()(train_command)
    arguments = [*arguments, "--labels", str(label_file), "--out", str(tmp_path / "out.safetensors")]
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_nothing_is_overwritten(labels, label_file, tmp_path):
    with pytest.raises(InputError, match=r"labels\.json: already exists"):
        recipe.train(["fcos"], labels, label_file)
    for name in "retinanet.safetensors", recipe.SHARED_TRUNK:
        (tmp_path / name).touch()
        with pytest.raises(InputError, match=f"{name}: already exists"):
            recipe.train(["fcos", "retinanet"], labels, tmp_path, **TINY)


def test_a_full_disk_is_named(labels, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="no room"):
        recipe.train(["fcos"], labels, tmp_path / "out", **TINY)


def test_regions_need_no_cache(label_file, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: label_file)  # no folder can be made in a file
    assert photos.cached_regions(np.zeros((4, 6, 3), np.uint8)).tolist() == [[0, 0, 6, 4]]


def test_labels_without_a_box_are_refused(labels, tmp_path):
    with pytest.raises(InputError, match=r"labels\.json: has no box"):
        recipe.train(["fcos"], labels.subset([0]), tmp_path / "out", **TINY)


def test_validation_photos_are_left_out_unless_asked_for(labels):
    divided = replace(labels, splits={"train": np.array([0, 1, 2]), "val": np.array([3])})
    assert training_split(divided, None).images == labels.images[:3]
    assert training_split(divided, "val").images == labels.images[3:]
    assert training_split(labels, None).images == labels.images
