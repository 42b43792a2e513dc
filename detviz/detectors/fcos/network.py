"""The FCOS that `detviz train` makes: torchvision's, on ResNet-18 and sized for two CPU cores."""

from typing import Any

from torchvision.models import ResNet
from torchvision.models.detection import FCOS
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detviz.detectors.torchvision.resnet import build_pyramid


def build_fcos(trunk: ResNet, classes: int, channels: int, **options: Any) -> FCOS:
    """Levels P3 to P7."""
    return FCOS(build_pyramid(trunk, channels, LastLevelP6P7(channels, channels)), classes, **options)
