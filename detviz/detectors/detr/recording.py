"""What passes through a network's layers during one run. Nothing is computed twice, and no attention map is stored."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


@dataclass
class Look:
    """The operands of one layer's attention from the queries to the photo."""

    queries: Tensor | None = None
    """M×A×D, already scaled."""
    keys: Tensor | None = None
    mask: Tensor | None = None
    grids: list[Tensor] = field(default_factory=list)
    """For each level, M×A×P×2 points from −1 to 1."""
    shares: Tensor | None = None
    """The points' weights, by query, head, level and point."""


class _Listener(TorchFunctionMode):
    """Each family works out its operands in its own way, but all end in one of two functions of torch's."""

    def __init__(self, look: Look) -> None:
        super().__init__()
        self._look = look

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        look, kwargs = self._look, kwargs or {}
        if func is functional.scaled_dot_product_attention:
            scale = kwargs.get("scale") or args[0].shape[-1] ** -0.5
            look.queries, look.keys, look.mask = args[0][0] * scale, args[1][0], kwargs.get("attn_mask")
        elif func is functional.grid_sample:
            look.grids.append(args[1])
        return func(*args, **kwargs)


class Recording:
    def __init__(self, network: Any, queries: int, lap: Callable[[str], None]) -> None:
        self.states: list[Tensor] = []
        """Per layer, A×D."""
        self.looks: list[Look] = []
        self.backbone_map: Tensor | None = None
        """C×H×W, where the encoder takes just one."""
        self.decoder_arguments: dict[str, Any] = {}
        self._network, self._queries, self._lap = network, queries, lap
        self._listening = ExitStack()

    @contextmanager
    def attached(self) -> Iterator[None]:
        network = self._network
        with ExitStack() as hooks, self._listening:
            if hasattr(network, "vit"):  # its queries are tokens among the patches, with no decoder
                layers, name = network.vit.encoder.layer, "attention"
            else:
                body, layers = network.model, network.model.decoder.layers
                name = "encoder_attn" if hasattr(layers[0], "encoder_attn") else "cross_attn"
                hooks.enter_context(body.backbone.register_forward_hook(lambda *_: self._lap("backbone")))
                hooks.enter_context(body.decoder.register_forward_pre_hook(self._begin_decoder, with_kwargs=True))
                if hasattr(body, "input_projection"):
                    hooks.enter_context(body.input_projection.register_forward_pre_hook(self._keep_backbone_map))
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(self._keep_state))
                hooks.enter_context(getattr(layer, name).register_forward_pre_hook(self._begin_look))
                hooks.enter_context(getattr(layer, name).register_forward_hook(self._end_look))
            yield

    def _keep_backbone_map(self, _module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        self.backbone_map = arguments[0][0]

    def _begin_decoder(self, _module: nn.Module, _arguments: object, named: dict[str, Any]) -> None:
        self.decoder_arguments = named
        self._lap("encoder")

    def _keep_state(self, _module: nn.Module, _arguments: object, output: Any) -> None:
        self.states.append((output if isinstance(output, Tensor) else output[0])[0, -self._queries :])

    def _begin_look(self, _module: nn.Module, _arguments: object) -> None:
        self.looks.append(Look())
        self._listening.enter_context(_Listener(self.looks[-1]))

    def _end_look(self, _module: nn.Module, _arguments: object, output: Any) -> None:
        self._listening.close()
        look = self.looks[-1]
        if look.grids:
            look.shares = output[1][0]
        elif look.queries is not None:
            look.queries = look.queries[:, -self._queries :].clone(memory_format=torch.contiguous_format)
