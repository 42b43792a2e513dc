import json
import shutil

import pytest
import torch
from safetensors.torch import save_file

from detviz.detectors.weights import (
    BUNDLED,
    FAMILIES,
    build_network,
    default_spec,
    load_network,
    read_spec,
    save_network,
    weights_path,
)
from detviz.errors import InputError


def test_the_bundled_weights_share_one_resnet_and_fit_their_budget():
    assert {read_spec(weights_path(family)).trunk_file for family in FAMILIES} == {"resnet18.safetensors"}
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 90e6


def test_saving_rounds_to_half_precision_and_nothing_more(tmp_path):
    spec = default_spec("fcos", ["[b]é", "two words"])
    network = build_network(spec)
    save_network(network, spec, tmp_path / "mine")
    loaded, loaded_spec = load_network(tmp_path / "mine")
    assert loaded_spec == spec and not loaded.training
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=2**-11, atol=1e-7)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (None, "no model description"),
        ({"format": 2}, "later release"),
        ({"format": 1, "family": "yolo", "class_names": ["a"]}, "family"),
        ({"format": 1, "family": "fcos", "class_names": ["a"], "channels": 10**9}, "channels"),
        ({"format": 1, "family": "fcos", "class_names": ["a"]}, "do not fit a fcos"),
    ],
)
def test_other_files_are_refused_by_name(header, cause, tmp_path):
    save_file({"x": torch.zeros(1)}, tmp_path / "other", header and {"detviz": json.dumps(header)})
    with pytest.raises(InputError, match=f"other: .*{cause}"):
        load_network(tmp_path / "other")


def test_a_head_copied_without_its_resnet_says_what_it_needs(tmp_path):
    with pytest.raises(InputError, match=r"resnet18\.safetensors"):
        load_network(shutil.copy(weights_path("fcos"), tmp_path))


def test_a_crop_shows_its_region_inside_a_rim_of_context():
    network = build_network(default_spec("rcnn", ["a"]))
    image = torch.zeros(3, 1024, 2048)
    image[:, 200:900, 0:800] = 1
    (crop,) = network.warp(image, torch.tensor([[0.0, 200, 800, 900]]))
    rim = network.context
    assert crop[:, rim + 1 : -rim - 1, rim + 1 : -rim - 1].min() > 0.999
    assert crop[:, : rim - 1, rim + 1 :].max() < 0.001
    torch.testing.assert_close(crop[:, :1, :1], network.mean)  # beyond the photo


def test_fast_rcnn_states_its_real_receptive_field():
    network = build_network(default_spec("fast-rcnn", ["a"])).requires_grad_(False)
    network.backbone.body.maxpool = torch.nn.AvgPool2d(3, 2, 1)  # so that every pixel in reach has a gradient
    for layer in network.modules():
        if hasattr(layer, "kernel_size") and hasattr(layer, "weight"):
            layer.weight.fill_(1 / layer.weight[0].numel())
            if layer.bias is not None:
                layer.bias.zero_()
    strip = torch.ones(1, 3, 32, 640, requires_grad=True)
    network.backbone(strip)[0, 0, 0, 20].backward()
    seen = strip.grad[0, 0, 0].nonzero()
    assert (len(seen), seen.float().mean()) == (network.receptive_field, 20 * network.stride)
