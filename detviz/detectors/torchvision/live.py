"""A private copy of a user's live torchvision detector."""

import copy

from torch import nn

from detviz.detectors.catalogue import FAMILIES, StockFamily, family_titles
from detviz.detectors.checkpoints import require_finite
from detviz.detectors.torchvision.builders import adapter_of
from detviz.errors import InputError


def private_copy(model: nn.Module) -> tuple[nn.Module, StockFamily]:
    """In float32 and evaluation mode, and out of any parallel or compiled wrapper."""
    while isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel) or "_orig_mod" in model._modules:
        model = next(model.children())
    title = type(model).__name__
    family = next((family for family in FAMILIES if isinstance(model, adapter_of(family).network_class)), None)
    if family is None:
        raise InputError(f"{title}: detviz traces torchvision's {family_titles()}, and this is none of them")
    for part in model.modules():
        for kind, method in adapter_of(family).replayed:
            if isinstance(part, kind) and getattr(getattr(part, method), "__func__", None) is not getattr(kind, method):
                raise InputError(f"{title}: it has its own {method}, and detviz replays only torchvision's")
    network = copy.deepcopy(model).float().eval()
    require_finite(network.named_parameters(), title)
    network.zero_grad()
    return network, family
