"""An ONNX file as a graph to find one's way in, and to draw further outputs from."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from detviz.errors import InputError

CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv")
_ENDS = (*CONVOLUTIONS, "Shape", "DynamicQuantizeLinear")  # a size or a scale would lead past a convolution
_MOST_BYTES = 2**31 - 1  # of one protocol buffer


class Port(NamedTuple):
    name: str
    shape: tuple[int | None, ...]
    """None for a length that may vary."""
    dtype: np.dtype


class Graph:
    def __init__(self, path: Path) -> None:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError("it is over 2 GB, which no ONNX file can be")
        try:
            # Weights in other files are read only from inside the graph's own folder: the library sees to that.
            self._model = onnx.load(path, format="protobuf")
            graph = self._model.graph
            self._constants = {tensor.name: tensor for tensor in graph.initializer}
            self.inputs = [_port(value) for value in graph.input if value.name not in self._constants]
            self.outputs = [_port(value) for value in graph.output]
            self.is_quantised = "QuantizeLinear" in " ".join(node.op_type for node in graph.node)
        except Exception as error:  # damaged bytes surface from protobuf as errors of several types
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise InputError(
                f"it is damaged, cut short or no ONNX graph, or lacks its weights' file ({cause})"
            ) from error
        if not (graph.node and self.inputs and self.outputs):
            raise InputError("it is empty, or no ONNX graph")
        if self._model.ByteSize() > _MOST_BYTES:
            raise InputError("its weights take more than the 2 GB that detviz reads")
        self.metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
        self.tail = self.upstream(port.name for port in self.outputs)
        """The nodes from the last convolutions on."""

    def noted(self, key: str) -> Any:
        """A Python literal in the metadata, or None."""
        try:
            return ast.literal_eval(self.metadata.get(key, "None"))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None

    def maker(self, tensor: str) -> NodeProto:
        """An empty node for an input or a weight."""
        return self._makers.get(tensor) or NodeProto()

    def readers(self, tensor: str) -> list[NodeProto]:
        return self._readers[tensor]

    def in_tail(self, *kinds: str) -> list[NodeProto]:
        return [node for node in self.tail if node.op_type in kinds]

    def upstream(self, tensors: Iterable[str], until: tuple[str, ...] = _ENDS) -> list[NodeProto]:
        """The nodes that the tensors come from, back to and with the first of certain kinds."""
        found: dict[str, NodeProto] = {}
        waiting = list(tensors)
        while waiting:
            if (node := self._makers.get(waiting.pop())) and node.output[0] not in found:
                found[node.output[0]] = node
                waiting += () if node.op_type in until else filter(None, node.input)
        return list(found.values())

    def number(self, tensor: str) -> float | None:
        """The value of a constant with one element."""
        node = self.maker(tensor)
        if node.op_type in ("Cast", "Unsqueeze", "Identity"):
            return self.number(node.input[0])
        stored = attribute(node, "value") if node.op_type == "Constant" else self._constants.get(tensor)
        values = np.zeros(0) if stored is None else numpy_helper.to_array(stored)
        return float(str(values.ravel()[0])) if values.size == 1 else None  # 0.7, and not float32's 0.699999988

    def serialised(self, taps: dict[str, str] | None = None, transposed: tuple[str, ...] = ()) -> bytes:
        """As it is, or with other outputs: `taps` gives, by the new name, each tensor that is to come out as float32.

        Those that are named in `transposed` have their last two axes, of three, swapped.
        """
        if taps is None:
            return self._model.SerializeToString()
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = model.graph
        if not any(each.HasField("g") for node in graph.node for each in node.attribute):  # a branch may read anything
            needed = {node.output[0] for node in self.upstream(taps.values(), until=())}
            del graph.node[:]
            graph.node.extend(node for node in self._model.graph.node if node.output[0] in needed)
        del graph.output[:]
        for name, tensor in taps.items():
            if name in transposed:
                graph.node.append(
                    helper.make_node("Transpose", [tensor], [tensor := f"{name}, turned"], perm=(0, 2, 1))
                )
            graph.node.append(helper.make_node("Cast", [tensor], [name], to=TensorProto.FLOAT))
            graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return model.SerializeToString()


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def _port(value: onnx.ValueInfoProto) -> Port:
    kind = value.type.tensor_type
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in kind.shape.dim)
    return Port(value.name, shape, helper.tensor_dtype_to_np_dtype(kind.elem_type or TensorProto.FLOAT))
