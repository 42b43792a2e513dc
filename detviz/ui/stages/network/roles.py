"""The part that each block plays. It decides a block's picture and row, and what it becomes in another detector."""

from enum import Enum, auto
from typing import NamedTuple

from detviz.datasets.notes import listed
from detviz.pipeline.architecture import Block, final_blocks
from detviz.pipeline.trace import Replay

PHOTO = Block("Photo", (), "3×H×W pixels", "input")


class Role(Enum):
    PHOTO = auto()
    INPUT = auto()
    BACKBONE = auto()
    """On the whole input, or on each region's crop."""
    NECK = auto()
    PRIORS = auto()
    QUERIES = auto()
    PROMPT = auto()
    PROPOSALS = auto()
    CUT = auto()
    HEAD = auto()
    NMS = auto()
    DETECTIONS = auto()


_ROLES = {
    "input": Role.INPUT,
    "features": Role.NECK,
    "pyramid": Role.NECK,
    "anchors": Role.PRIORS,
    "points": Role.PRIORS,
    "queries": Role.QUERIES,
    "prompt": Role.PROMPT,
    "proposals": Role.PROPOSALS,
    "warp": Role.CUT,
    "roi": Role.CUT,
    "nms": Role.NMS,
    "detections": Role.DETECTIONS,
}


class Node(NamedTuple):
    block: Block
    role: Role
    later: int
    """How many later blocks have the same role."""
    inputs: tuple[str, ...]
    row: int
    """0 until the regions or the scores begin, and 1 from there."""

    @property
    def key(self) -> tuple[Role, int]:
        return self.role, self.later


def nodes_of(replay: Replay) -> list[Node]:
    """The photo has a node of its own where more than one block reads it."""
    blocks = list(replay.trace.model.architecture.blocks)
    if "nms" in {step.info.stage for step in replay.steps} - {block.stage for block in blocks}:
        blocks[-1:] = final_blocks(blocks[-1].inputs[0])  # the user has given it an NMS
    if has_photo := sum(not block.inputs for block in blocks) > 1:
        blocks.insert(0, PHOTO)
    roles = [Role.PHOTO if block is PHOTO else _ROLES.get(block.stage, Role.HEAD) for block in blocks]
    if Role.NECK in roles:
        roles[roles.index(Role.NECK)] = Role.BACKBONE
    elif roles.count(Role.HEAD) > 1 and blocks[roles.index(Role.HEAD)].per_region:
        roles[roles.index(Role.HEAD)] = Role.BACKBONE
    turn = next((i for i, block in enumerate(blocks) if block.per_region or roles[i] is Role.HEAD), len(blocks))
    return [
        Node(
            block,
            role,
            roles[place + 1 :].count(role),
            block.inputs or (PHOTO.name,) * (has_photo and block is not PHOTO),
            int(place >= turn and len(blocks) > 4),
        )
        for place, (block, role) in enumerate(zip(blocks, roles, strict=True))
    ]


def difference(before: list[Node], after: list[Node]) -> str:
    """What has changed from one detector to the next, in a few short sentences."""
    old, new = _by_key(before), _by_key(after)
    both = [key for key in new if key in old]
    moved = [new[key] for key in both if old[key].per_region != new[key].per_region]
    sentences = []
    for per_region, how in ((True, "once for each region"), (False, "once for the whole image")):
        if names := [_noun(block) for block in moved if block.per_region == per_region]:
            sentences.append(f"The {' and the '.join(names)} now run{'s' * (len(names) == 1)} {how}.")
    for key in both:
        if old[key].name != new[key].name and key[0] in (Role.NECK, Role.PRIORS, Role.PROPOSALS, Role.CUT):
            sentences.append(f"{new[key].name} in place of {_noun(old[key])}.")
    # An RPN has anchors too, so they are no news beside one.
    shared = {node.block.stage for node in before} & {node.block.stage for node in after}
    has_priors = any(node.role is Role.PRIORS and node.block.stage in shared for node in after)
    for word, these, those in (("New", new, old), ("Gone", old, new)):
        keys = [key for key in these if key not in those and not (has_priors and key[0] is Role.PRIORS)]
        if names := [_noun(these[key]) for key in keys]:
            sentences.append(f"{word}: {listed(names)}.")
    return " ".join(sentences)


def _by_key(nodes: list[Node]) -> dict[tuple[Role, int], Block]:
    """Where a network makes the proposals, it is what stands for them."""
    blocks = {node.key: node.block for node in nodes if node.role is not Role.PHOTO}
    if (Role.PROPOSALS, 0) in blocks and (Role.PRIORS, 0) in blocks:
        blocks[Role.PROPOSALS, 0] = blocks.pop((Role.PRIORS, 0))
    return blocks


def _noun(block: Block) -> str:
    """For the middle of a sentence, where only an abbreviation keeps its capitals."""
    return block.name if any(letter.isupper() for letter in block.name[1:]) else block.name.lower()
