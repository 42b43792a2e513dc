"""Finds the tensors inside an exported YOLO that its views need, by how they are connected and never by name."""

from onnx import NodeProto

from detviz.detectors.onnx.graph import CONVOLUTIONS, Graph, attribute

_LONGEST_BRANCH = 100  # nodes from a neck's map to the last convolution of its head


def joining(graph: Graph) -> NodeProto | None:
    """The node that puts each point's box beside the sigmoids of its classes."""
    found = [
        node
        for node in graph.in_tail("Concat")
        if attribute(node, "axis") == 1
        and len(node.input) > 1
        and (graph.maker(node.input[0]).op_type, graph.maker(node.input[1]).op_type) == ("Mul", "Sigmoid")
    ]
    return found[0] if len(found) == 1 else None


def neck_maps(graph: Graph, tensors: list[str]) -> list[str]:
    """The maps behind a head's tensors: where its branch for boxes and its branch for classes part."""
    last = [node for node in graph.upstream(tensors) if node.op_type in ("Conv", "ConvInteger")]
    return sorted({fork for node in last if (fork := _fork_before(graph, node))})


def _fork_before(graph: Graph, node: NodeProto) -> str | None:
    for _ in range(_LONGEST_BRANCH):
        if not node.input:
            return None
        tensor = node.input[0]
        if sum(reader.op_type in CONVOLUTIONS for reader in graph.readers(tensor)) > 1:
            return map_read_by(graph, node)
        node = graph.maker(tensor)
    return None


def map_read_by(graph: Graph, convolution: NodeProto) -> str:
    """In real numbers, where the convolution itself takes integers."""
    maker = graph.maker(convolution.input[0])
    return maker.input[0] if maker.op_type == "DynamicQuantizeLinear" else convolution.input[0]


def side_softmax(graph: Graph, boxes: str) -> NodeProto | None:
    """DFL's softmax, whose mean is taken by a convolution of its own."""
    after = graph.upstream([boxes])
    before = graph.upstream(map_read_by(graph, node) for node in after if node.op_type in ("Conv", "ConvInteger"))
    found = {node.output[0]: node for node in (*after, *before) if node.op_type == "Softmax"}
    return next(iter(found.values())) if len(found) == 1 else None


def anchor_products(graph: Graph) -> list[NodeProto]:
    """Classic YOLOv5's node for each level that multiplies a squared sigmoid by the anchors' sizes."""
    return [node for node in graph.in_tail("Mul") if graph.maker(node.input[0]).op_type == "Pow"]
