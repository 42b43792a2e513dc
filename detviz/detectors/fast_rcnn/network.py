"""Fast R-CNN's network, which torchvision lacks.

Shapes: R regions, C classes without background.
"""

from torch import Tensor, nn
from torchvision.models import ResNet
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import roi_pool

from detviz.detectors.torchvision.resnet import BOX_WEIGHTS, IMAGE_MEAN, IMAGE_STD, POOL_SIZE, STAGE_CHANNELS, STAGES


class SingleMapBackbone(nn.Module):
    """One map at stride 16: ResNet's third stage plus its fourth, upsampled so that cells keep their centres."""

    def __init__(self, trunk: ResNet, channels: int) -> None:
        super().__init__()
        self.body = IntermediateLayerGetter(trunk, STAGES)
        self.fine = nn.Conv2d(STAGE_CHANNELS[1], channels, 1)
        self.coarse = nn.Conv2d(STAGE_CHANNELS[2], channels, 1)
        self.upsample = nn.ConvTranspose2d(channels, channels, 3, stride=2, padding=1)
        self.mix = nn.Conv2d(channels, channels, 3, padding=1)
        self.out_channels = channels

    def fuse(self, stages: dict[str, Tensor]) -> Tensor:
        fine = self.fine(stages["1"])
        coarse = self.upsample(self.coarse(stages["2"]), output_size=fine.shape[-2:])
        return self.mix((fine + coarse).relu()).relu()

    def forward(self, images: Tensor) -> Tensor:
        return self.fuse(self.body(images))


class PooledHead(nn.Module):
    """Pooled regions to class logits R×(C+1) and deltas R×(C+1)×4. Column 0 is background."""

    def __init__(self, channels: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.layers = TwoMLPHead(channels * POOL_SIZE**2, hidden)
        self.predictor = FastRCNNPredictor(hidden, classes + 1)

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        logits, deltas = self.predictor(self.layers(pooled))
        return logits, deltas.unflatten(1, (-1, 4))


class FastRCNN(nn.Module):
    """Fast R-CNN: one backbone pass, RoIPool, and a small head."""

    stride = 16
    receptive_field = 499  # resized pixels, centred on pixel stride × cell; odd rows and columns see 32 fewer
    pool_size = POOL_SIZE
    box_weights = BOX_WEIGHTS

    def __init__(self, trunk: ResNet, classes: int, channels: int, hidden: int, min_size: int, max_size: int) -> None:
        super().__init__()
        self.transform = GeneralizedRCNNTransform(min_size, max_size, list(IMAGE_MEAN), list(IMAGE_STD))
        self.backbone = SingleMapBackbone(trunk, channels)
        self.head = PooledHead(channels, hidden, classes)

    def pool(self, feature_map: Tensor, resized_boxes: list[Tensor]) -> Tensor:
        """RoIPool, given one R×4 tensor for each photo of the map."""
        return roi_pool(feature_map, resized_boxes, self.pool_size, 1 / self.stride)

    def forward(self, image: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits and deltas for R×4 `boxes` on a 3×H×W `image` in 0 to 1."""
        resized, (target,) = self.transform([image], [{"boxes": boxes}])
        return self.head(self.pool(self.backbone(resized.tensors), [target["boxes"]]))
