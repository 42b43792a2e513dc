"""A detector's blocks and their connections, as it describes them itself."""

from dataclasses import dataclass

STAGES = (
    "network",
    "input",
    "features",
    "pyramid",
    "anchors",
    "points",
    "queries",
    "prompt",
    "proposals",
    "warp",
    "roi",
    "merge",
    "scores",
    "nms",
    "detections",
    "losses",
)
"""Every stage that the window has a view for, in the order of the strip."""


@dataclass(frozen=True)
class Block:
    name: str
    inputs: tuple[str, ...]
    """The names of earlier blocks. A block with none reads the photo."""
    output: str
    """What it gives, with its shape: A counts priors, R regions, K labels and N boxes."""
    stage: str
    """The stage that shows it."""
    lap: str | None = None
    """The entry of `Trace.timings` that includes its time. None for a block that replay runs."""
    per_region: bool = False
    """Whether it runs once for each region, and not once for the photo."""
    losses: tuple[str, ...] = ()
    """The titles of the loss terms on its output, where detviz can work them out."""


@dataclass(frozen=True)
class Architecture:
    blocks: tuple[Block, ...]
    """In the order in which they run."""

    def __post_init__(self) -> None:
        for place, block in enumerate(self.blocks):
            if unknown := set(block.inputs) - {earlier.name for earlier in self.blocks[:place]}:
                raise ValueError(f"{block.name} reads {min(unknown)}, which is not an earlier block")
            if block.stage not in STAGES:
                raise ValueError(f"{block.name} opens {block.stage!r}, which is not one of {', '.join(STAGES)}")

    @property
    def losses(self) -> tuple[str, ...]:
        return tuple(title for block in self.blocks for title in block.losses)

    @property
    def stages(self) -> tuple[str, ...]:
        opened = {"network", *(block.stage for block in self.blocks)} | ({"losses"} if self.losses else set())
        return tuple(stage for stage in STAGES if stage in opened)


RESIZE = Block("Resize", (), "3×H×W input", "input", "resize")
BACKBONE = Block("Backbone", ("Resize",), "C×H×W maps", "features", "backbone")
PYRAMID = Block("Feature pyramid", ("Backbone",), "a C×H×W map for each level", "pyramid", "backbone")


def final_blocks(head: str, nms: bool = True) -> tuple[Block, ...]:
    """Those of `Postprocess`, behind the block named `head`."""
    suppression = (Block("NMS", (head,), "N boxes", "nms"),) if nms else ()
    return *suppression, Block("Detections", ("NMS" if nms else head,), "N boxes, scores and labels", "detections")
