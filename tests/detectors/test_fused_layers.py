"""Each fast path against the torch or torchvision operator that it stands in for."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.models import resnet18
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import MultiScaleRoIAlign
from torchvision.transforms.functional import to_tensor

from detviz.detectors.cpu import fusing, onednn, resizing, roi_align, threads
from detviz.detectors.cpu.layers import FusedConv, StemPool
from detviz.detectors.torchvision.devices import choose_device
from detviz.errors import InputError

sides = st.integers(1, 45)


@pytest.fixture(autouse=True, scope="module")
def no_gradients():
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@given(
    shape=st.tuples(st.integers(1, 3), st.sampled_from([8, 32, 50]), sides, sides),
    outputs=st.sampled_from([6, 36, 64]),
    geometry=st.sampled_from([(3, 1, 1, 1, 1)] * 3 + [(1, 1, 0, 1, 1), (3, 2, 1, 1, 1), (3, 1, 2, 2, 2)]),
    relu=st.booleans(),
    add=st.booleans(),
    on_x86=st.sampled_from([True, True, False]),
)
def test_a_fused_convolution_equals_its_parts(shape, outputs, geometry, relu, add, on_x86):
    conv, norm = nn.Conv2d(shape[1], outputs, *geometry), nn.BatchNorm2d(outputs).eval()
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.uniform_(0.5, 1.5)
    maps = torch.randn(shape)
    expected = norm(conv(maps))
    shortcut = torch.randn_like(expected, memory_format=torch.channels_last) if add else None
    expected = expected + shortcut if add else expected
    with pytest.MonkeyPatch.context() as patch:
        if not on_x86:
            patch.setattr(onednn, "serves", lambda _weight: False)
        result = FusedConv(conv, norm, relu)(maps, shortcut, add)
    torch.testing.assert_close(result, expected.relu() if relu else expected, atol=5e-5, rtol=0)


@pytest.mark.parametrize(("kernel", "outputs"), [(3, 32), (1, 64)])
def test_maps_larger_than_one_block(kernel, outputs):
    conv, maps = nn.Conv2d(32, outputs, kernel, padding=kernel // 2), torch.randn(1, 32, 250, 270)
    torch.testing.assert_close(FusedConv(conv)(maps), conv(maps), atol=5e-5, rtol=0)


@given(st.tuples(st.integers(1, 3), st.sampled_from([1, 64]), sides, sides))
def test_stem_pooling(shape):
    maps = torch.randn(shape)
    assert torch.equal(StemPool()(maps), nn.MaxPool2d(3, 2, 1)(maps))


@given(levels=st.integers(1, 3), samples=st.sampled_from([-1, 0, 1, 2, 3]), bins=st.sampled_from([2, 7, (3, 5)]))
def test_roi_align(levels, samples, bins):
    features = {str(level): torch.randn(1, 19, 96 >> level, 128 >> level) for level in range(levels)}
    corners = torch.rand(300, 2) * 560 - 30
    boxes = torch.cat([corners, corners + torch.rand(300, 1) ** 2 * torch.rand(300, 2) * 600], dim=1)
    boxes[0, 2:] = boxes[0, :2]
    pooler = MultiScaleRoIAlign(list(features), bins, samples)
    expected = pooler(features, [boxes], [(384, 512)])
    torch.testing.assert_close(roi_align.align(pooler, features, boxes), expected, atol=1e-4, rtol=0)


@given(
    size=st.tuples(st.integers(8, 900), st.integers(8, 900)) | st.just((60, 6000)),
    min_size=st.integers(32, 400),
    fixed_size=st.sampled_from([None, None, (70, 90)]),
)
def test_resizing(size, min_size, fixed_size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8)
    transform = GeneralizedRCNNTransform(min_size, 500, [0.4, 0.5, 0.6], [0.2, 0.3, 0.25], 32, fixed_size).eval()
    expected, made = transform([to_tensor(pixels)])[0], resizing.transformed(transform, pixels)
    assert made.image_sizes == expected.image_sizes
    # On noise, one unit in the last place of a source coordinate is worth this much, and processors differ by that.
    torch.testing.assert_close(made.tensors, expected.tensors, atol=1e-6 * max(size) + 1e-6, rtol=0)


def test_the_input_view_gives_back_the_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 3), dtype=np.uint8)[:, ::-1]
    transform = GeneralizedRCNNTransform(64, 96, [0.4, 0.5, 0.6], [0.2, 0.3, 0.25])
    assert np.array_equal(resizing.as_seen(transform, resizing.transformed(transform, pixels).tensors), pixels)


def test_a_map_that_a_backbone_returns_is_not_fused_away_or_overwritten():
    names = {name: name for name in ("conv1", "maxpool", "layer1", "layer2")}
    body, photo = IntermediateLayerGetter(resnet18().eval(), names), torch.randn(1, 3, 96, 96)
    torch.testing.assert_close(fusing.fuse(copy.deepcopy(body))(photo), body(photo), atol=1e-4, rtol=0)


def test_an_error_on_another_thread_is_raised():
    def kernel(start, stop):
        if stop == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.in_parallel(kernel, 10, 10**9)


@pytest.mark.skipif(not onednn.serves(torch.zeros(1)), reason="needs oneDNN")
def test_a_convolution_stays_right_as_the_widths_of_photos_change():
    conv = nn.Conv2d(64, 64, 3, stride=2, padding=1)
    fused = FusedConv(conv)
    for width in range(40, 64, 2):
        maps = torch.randn(1, 64, 40, width)
        torch.testing.assert_close(fused(maps), conv(maps), atol=1e-4, rtol=0)


def test_a_device_that_holds_no_values_is_refused():
    with pytest.raises(InputError, match="device meta cannot be used"):
        choose_device("meta")
