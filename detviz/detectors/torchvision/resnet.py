"""The ResNet-18 under detviz's own networks. Their builders take it as an argument, so that several can share one."""

from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import ResNet, resnet18
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops.feature_pyramid_network import ExtraFPNBlock

IMAGE_MEAN = (0.485, 0.456, 0.406)
IMAGE_STD = (0.229, 0.224, 0.225)
POOL_SIZE = 7
BOX_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
STAGES = {"layer2": "0", "layer3": "1", "layer4": "2"}  # strides 8, 16 and 32
STAGE_CHANNELS = [128, 256, 512]


class FixedStatisticsNorm(nn.BatchNorm2d):
    """Batch norm that keeps ImageNet's statistics in training mode too, and learns only its scale and shift."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


def build_trunk() -> ResNet:
    """A ResNet-18 with random weights."""
    return resnet18(norm_layer=FixedStatisticsNorm)


def build_pyramid(trunk: ResNet, channels: int, extra_levels: ExtraFPNBlock) -> BackboneWithFPN:
    return BackboneWithFPN(trunk, STAGES, STAGE_CHANNELS, channels, extra_levels)
