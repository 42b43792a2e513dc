"""torchvision's detectors with seeded random weights, scaled so that scores and boxes spread as trained ones do."""

from unittest.mock import patch

import torch
from torch import nn
from torchvision.models import get_model, mobilenet_v3_large
from torchvision.ops import roi_align
from torchvision.transforms.functional import to_tensor

from detviz.datasets.images import read_image
from detviz.detectors.torchvision.builders import Uninitialised
from detviz.paths import RESOURCES

# The mean and spread that each kind of predicting layer is brought to.
_OUTPUTS = {
    "rpn.head.cls_logits": (-2, 1.5),
    "cls_logits": (-5, 1.2),
    "cls_score": (0, 2),
    "bbox_ctrness": (0, 1),
    "bbox_pred": (0, 0.3),
    "bbox_reg": (0.3, 0.3),
}


def seeded(builder, **options):
    with Uninitialised():
        network = get_model(builder, weights=None, weights_backbone=None, **options)
    return calibrated(network)


@torch.no_grad()
def calibrated(network, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in network.state_dict().items():
        if tensor.ndim > 1:
            limit = (4 / tensor[0].numel()) ** 0.5
            tensor.uniform_(-limit, limit, generator=generator)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.7, 1.3, generator=generator).mul_(0.3 if name.endswith("bn3.weight") else 1)
        elif tensor.is_floating_point():
            tensor.uniform_(-0.1, 0.1, generator=generator)

    hooks = {}

    def rescale(layer, _inputs, output, mean, spread):
        hooks[layer].remove()
        centre = output.transpose(0, 1).flatten(1).mean(dim=1)
        scale = spread / (output.transpose(0, 1).flatten(1) - centre[:, None]).std()
        layer.weight.mul_(scale)
        layer.bias.sub_(centre).mul_(scale).add_(mean)
        return layer.forward(*_inputs)

    for name, layer in network.named_modules():
        kind = next((kind for kind in _OUTPUTS if name.endswith(kind)), None)
        if kind and isinstance(layer, nn.Conv2d | nn.Linear):
            hooks[layer] = layer.register_forward_hook(lambda *call, kind=kind: rescale(*call, *_OUTPUTS[kind]))
    images, _ = network.eval().transform([torch.rand(3, 48, 64, generator=generator)])
    features = network.backbone(images.tensors[..., :128, :128])
    maps = list(features.values()) if isinstance(features, dict) else [features]
    if hasattr(network, "rpn"):
        network.rpn.head(maps)
        heads, corners = network.roi_heads, torch.rand(16, 2, generator=generator) * 64
        pooled = roi_align(maps[0], [torch.cat([corners, corners + 48], 1)], 7, maps[0].shape[-1] / 128)
        heads.box_predictor(heads.box_head(pooled))
    else:
        network.head(maps)
    return network


@torch.no_grad()
def seeded_ssd(builder, labels=4, full_tail=False):
    """`full_tail` is the wider MobileNet that SSDlite gets when it starts from ImageNet's weights."""

    def mobilenet(reduced_tail, norm_layer, **_):
        return mobilenet_v3_large(reduced_tail=reduced_tail and not full_tail, norm_layer=norm_layer)

    with torch.random.fork_rng(), patch("torchvision.models.detection.ssdlite.mobilenet_v3_large", mobilenet):
        torch.manual_seed(0)
        network = get_model(builder, weights=None, weights_backbone=None, num_classes=labels)
    photos = [to_tensor(read_image(path).copy()) for path in sorted((RESOURCES / "samples").glob("*.jpg"))]
    batch = network.eval().transform(photos if "lite" in builder else photos[2:3])[0].tensors
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    for layer in norms:
        layer.train().momentum = 1.0  # one pass sets its statistics
        layer.bias.fill_(1.0)  # which keeps the layers nearly linear: random ones would magnify rounding
    maps = list(network.backbone(batch).values())
    for head, spread in ((network.head.classification_head, 1.0), (network.head.regression_head, 1.0)):
        for block, level in zip(head.module_list, maps, strict=True):
            last = block[-1] if isinstance(block, nn.Sequential) else block
            last.weight.mul_(spread / block(level).std())
    return network.eval()
