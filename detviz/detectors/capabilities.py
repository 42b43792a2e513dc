"""What a detector may offer beyond its trace. A view that needs one of these appears where the detector has it.

A detector has a capability by having its methods. `pixels` is always the H×W×3 photo that `trace` was made of.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from detviz.detectors.base import Detector
from detviz.explain.anchor_fit import AnchorSet
from detviz.pipeline.head import Progress
from detviz.pipeline.hungarian import QueryMatching
from detviz.pipeline.layers import Backbone, ConvHead
from detviz.pipeline.losses import Losses
from detviz.pipeline.points import PointLabels
from detviz.pipeline.pyramid import Copy, Dissection
from detviz.pipeline.queries import QueryOutput
from detviz.pipeline.region_head import Warping
from detviz.pipeline.settings import Settings
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform


@runtime_checkable
class HasLosses(Protocol):
    """Needed where the architecture lists losses."""

    about_losses: str
    """What training lowers, in two sentences."""
    draws_batches: bool
    """Whether the terms are taken over random batches, which `seed` then picks."""

    def losses(self, trace: Trace, targets: Targets, seed: int = 0, progress: Progress | None = None) -> Losses:
        """The terms of the training loss on one photo, in the architecture's order."""


@runtime_checkable
class HasPointLabels(Protocol):
    def label_points(self, trace: Trace, targets: Targets, textbook: bool = False) -> PointLabels:
        """The target that training gives each point. The textbook has no test of nearness to the centre."""


@runtime_checkable
class HasQueryMatching(Protocol):
    def match_queries(self, output: QueryOutput, targets: Targets) -> QueryMatching:
        """The query that training gives each target, by what one layer answered."""


@runtime_checkable
class HasPrompt(Protocol):
    """Its classes are phrases, which `info.class_names` lists."""

    is_prompted: bool
    """False while it has the phrases that it starts with, which nobody chose."""

    def with_prompt(self, prompt: str | Sequence[str]) -> Detector:
        """The same network with other phrases. A photo whose trace is still in use needs no new pass."""


@runtime_checkable
class HasTwoHeads(Protocol):
    def both_heads(self, trace: Trace) -> dict[str, Trace]:
        """By name, the head that needs NMS and then the one that does not, on the same maps. One of them is `trace`."""


@runtime_checkable
class HasPyramid(Protocol):
    """Needed where a block opens the pyramid's stage."""

    def dissect(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Dissection:
        """The maps inside the feature pyramid."""

    def image_pyramid(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> tuple[Copy, ...]:
        """The backbone's last stage on an enlarged copy of the photo for each merged level, finest first."""


@runtime_checkable
class HasWeights(Protocol):
    def count_weights(self) -> dict[str, int]:
        """By the names of the architecture's blocks. One that learns nothing is left out."""


@runtime_checkable
class HasBackbone(Protocol):
    def backbone(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Backbone:
        """The convolutional backbone's layers and its own stages, from another pass."""


@runtime_checkable
class HasConvHead(Protocol):
    def conv_head(self, level: int) -> ConvHead | None:
        """The head that answers at a level's anchors. None for one of the user's own design."""


@runtime_checkable
class HasAnchorSizes(Protocol):
    def anchor_sizes(self) -> AnchorSet | None:
        """None where the anchors are not made from sizes and ratios."""


@runtime_checkable
class HasSettingsCode(Protocol):
    def settings_code(self, settings: Settings, input_size: int) -> str:
        """The keyword arguments with which the detector's own library gives the same boxes."""


@runtime_checkable
class HasRegionFeatures(Protocol):
    """Needed where a block opens the stage of warped regions: hard negative mining refits the SVMs on these."""

    def propose(self, pixels: np.ndarray) -> np.ndarray:
        """The R×4 regions that training would use, in photo pixels."""

    def warping(self, pixels: np.ndarray) -> tuple[ImageTransform, Warping]:
        """The way to crops and features of any boxes on a photo, without the cost of a trace."""
