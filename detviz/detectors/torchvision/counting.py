"""How many weights each block of a network has."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain

from torch import nn


def count_weights(network: nn.Module, blocks: Mapping[str, str]) -> dict[str, int]:
    """`blocks` names the block of each module. A tensor counts for the innermost one, and for none if that is empty.

    Fused layers keep their weights as buffers, with any batch norm folded in.
    """
    fused = ((name, each) for name, each in network.named_buffers() if name.endswith((".weight", ".bias")))
    counts = Counter[str]()
    for name, tensor in chain(network.named_parameters(), fused):
        owners = [module for module in blocks if not module or f"{name}.".startswith(f"{module}.")]
        if owners and (block := blocks[max(owners, key=len)]):
            counts[block] += tensor.numel()
    return dict(counts)
