"""The Faster R-CNN that `detviz train` makes: torchvision's, on ResNet-18 and sized for two CPU cores."""

from typing import Any

from torchvision.models import ResNet
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from detviz.detectors.torchvision.resnet import POOL_SIZE, STAGES, build_pyramid


def build_faster_rcnn(trunk: ResNet, classes: int, channels: int, hidden: int, **options: Any) -> FasterRCNN:
    """Levels P3 to P6, each cell with anchors of two sizes and three shapes. `classes` excludes background."""
    anchors = AnchorGenerator(sizes=((32, 45), (64, 91), (128, 181), (256, 362)), aspect_ratios=(0.5, 1.0, 2.0))
    return FasterRCNN(
        build_pyramid(trunk, channels, LastLevelMaxPool()),
        rpn_anchor_generator=anchors,
        rpn_head=RPNHead(channels, anchors.num_anchors_per_location()[0]),
        rpn_pre_nms_top_n_test=500,
        rpn_post_nms_top_n_test=300,
        box_roi_pool=MultiScaleRoIAlign(list(STAGES.values()), POOL_SIZE, sampling_ratio=2),
        box_head=TwoMLPHead(channels * POOL_SIZE**2, hidden),
        box_predictor=FastRCNNPredictor(hidden, classes + 1),
        **options,
    )
