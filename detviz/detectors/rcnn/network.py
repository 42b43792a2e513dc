"""R-CNN's network, which torchvision lacks.

Shapes: B photos, R regions, C classes without background, D features, S pixels along a crop's side.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import ResNet
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead

from detviz.detectors.torchvision.resnet import BOX_WEIGHTS, IMAGE_MEAN, IMAGE_STD, STAGE_CHANNELS


class CropBackbone(nn.Module):
    """Normalised crops to R×D features. The last map is flattened, since box regression needs its layout."""

    def __init__(self, trunk: ResNet, crop_size: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.body = IntermediateLayerGetter(trunk, {"layer4": "0"})
        self.narrow = nn.Conv2d(STAGE_CHANNELS[2], channels, 1)
        self.layers = TwoMLPHead(channels * (-(-crop_size // 32)) ** 2, hidden)

    def forward(self, crops: Tensor) -> Tensor:
        return self.layers(self.narrow(self.body(crops)["0"]).relu())


class RCNN(nn.Module):
    """R-CNN: a CNN pass for each warped region, then one SVM and one ridge regressor for each class."""

    box_weights = BOX_WEIGHTS
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        trunk: ResNet,
        classes: int,
        channels: int,
        hidden: int,
        crop_size: int,
        max_size: int,
        ridge_lambda: float,
    ) -> None:
        super().__init__()
        self.crop_size = crop_size
        self.context = crop_size // 16  # pixels of the crop, on each side, that show the region's surroundings
        self.max_size = max_size
        self.ridge_lambda = ridge_lambda
        self.backbone = CropBackbone(trunk, crop_size, channels, hidden)
        self.svm = nn.Linear(hidden, classes)
        self.regressor = nn.Linear(hidden, classes * 4)  # class by class: reshape to R×C×4
        self.softmax_head = FastRCNNPredictor(hidden, classes + 1)  # fine-tunes the CNN; detection never uses it
        self.register_buffer("mean", torch.tensor(IMAGE_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGE_STD).view(3, 1, 1), persistent=False)

    def with_context(self, boxes: Tensor) -> Tensor:
        """The part of the photo that each box's crop shows."""
        margin = (boxes[..., 2:] - boxes[..., :2]) * self.context / (self.crop_size - 2 * self.context)
        return torch.cat([boxes[..., :2] - margin, boxes[..., 2:] + margin], dim=-1)

    def warp_batch(self, images: Tensor, boxes: Tensor) -> Tensor:
        """BR×3×S×S bilinear crops of B×R×4 `boxes`. Beyond the photo's edge lies the mean colour."""
        height, width = images.shape[-2:]
        x1, y1, x2, y2 = self.with_context(boxes)[..., None].unbind(-2)
        steps = (torch.arange(self.crop_size, device=images.device) + 0.5) / self.crop_size
        x = (x1 + steps * (x2 - x1)) * (2 / width) - 1
        y = (y1 + steps * (y2 - y1)) * (2 / height) - 1
        grid = torch.stack(torch.broadcast_tensors(x[..., None, :], y[..., :, None]), dim=-1).flatten(1, 2)
        strips = functional.grid_sample(images - self.mean, grid, align_corners=False)
        return strips.unflatten(2, (boxes.shape[1], self.crop_size)).transpose(1, 2).flatten(0, 1) + self.mean

    def warp(self, image: Tensor, boxes: Tensor) -> Tensor:
        """R×3×S×S crops in 0 to 1, of R×4 `boxes` on a 3×H×W `image` in 0 to 1."""
        height, width = image.shape[-2:]
        scale = self.max_size / max(height, width)
        if scale < 1:  # bilinear sampling would skip most pixels of a large photo
            size = max(1, round(height * scale)), max(1, round(width * scale))
            image = functional.interpolate(image[None], size, mode="bilinear", antialias=True)[0]
            boxes = boxes * boxes.new_tensor([size[1] / width, size[0] / height] * 2)
        return self.warp_batch(image[None], boxes[None])

    def embed(self, crops: Tensor) -> Tensor:
        """R×D features of crops in 0 to 1. On a CPU, 32 crops at a time is fastest."""
        return self.backbone(((crops - self.mean) / self.std).contiguous(memory_format=torch.channels_last))

    def forward(self, image: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """SVM margins R×C and deltas R×C×4."""
        features = self.embed(self.warp(image, boxes))
        return self.svm(features), self.regressor(features).unflatten(1, (-1, 4))
