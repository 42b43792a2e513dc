"""The RetinaNet that `detviz train` makes: torchvision's, on ResNet-18 and sized for two CPU cores."""

from functools import partial
from typing import Any

from torch import nn
from torchvision.models import ResNet
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detviz.detectors.torchvision.resnet import build_pyramid


def build_retinanet(trunk: ResNet, classes: int, channels: int, **options: Any) -> RetinaNet:
    """Levels P3 to P7, with the paper's nine anchors a cell."""
    return RetinaNet(
        build_pyramid(trunk, channels, LastLevelP6P7(channels, channels)),
        classes,
        head=RetinaNetHead(channels, 9, classes, norm_layer=partial(nn.GroupNorm, 32)),
        detections_per_img=100,
        **options,
    )
