"""Small networks with the outputs of other detectors' exports, written to ONNX by torch."""

import warnings
from functools import cache

import onnx
import torch
from seeded_yolos import new_folder
from torch import nn
from torchvision.ops import batched_nms, box_convert

SIDE = 192
ANCHORS = {8: [[10, 13], [16, 30], [33, 23]], 16: [[30, 61], [62, 45], [59, 119]]}


def written(network, example, outputs, metadata=(), inputs=("images",), **options):
    path = new_folder() / "model.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(), example, path, input_names=[*inputs], output_names=outputs, dynamo=False, **options
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)
    return path


def _seeded(*layers):
    generator = torch.Generator().manual_seed(0)
    for layer in layers:
        fan_in = layer.weight[0].numel()
        layer.weight.data = torch.randn(layer.weight.shape, generator=generator) * 2 / fan_in**0.5
        layer.bias.data.zero_()
    return nn.ModuleList(layers)


class Classic(nn.Module):
    """Rows of box, objectness and three classes, anchor by anchor on each of two levels."""

    def __init__(self):
        super().__init__()
        self.necks = _seeded(*(nn.Conv2d(3, 8, stride, stride) for stride in ANCHORS))
        self.heads = _seeded(*(nn.Conv2d(8, 24, 1) for _ in ANCHORS))

    def forward(self, image):
        levels = []
        for (stride, sizes), neck, head in zip(ANCHORS.items(), self.necks, self.heads, strict=True):
            cells = SIDE // stride
            raw = head(neck(image - 0.5).tanh()).view(1, 3, 8, cells, cells).permute(0, 1, 3, 4, 2).sigmoid()
            places = torch.cartesian_prod(*[torch.arange(cells * 1.0)] * 2).flip(1).view(cells, cells, 2)
            middles = (2 * raw[..., :2] - 0.5 + places) * stride
            extents = (2 * raw[..., 2:4]) ** 2 * torch.tensor(sizes).float().view(1, 3, 1, 1, 2)
            levels.append(torch.cat([middles, extents, raw[..., 4:]], 4).view(1, -1, 8))
        return torch.cat(levels, 1)


@cache
def classic_graph():
    metadata = {"stride": "32", "names": "{0: 'ant', 1: 'bee', 2: 'cat'}"}
    return written(Classic(), torch.zeros(1, 3, SIDE, SIDE), ["output0"], metadata)


class Boxes(nn.Module):
    """36 boxes with three classes, in one of several layouts."""

    def __init__(self, layout):
        super().__init__()
        self.layout, self.convs = layout, _seeded(nn.Conv2d(3, 7, 32, 32))

    def parts(self, image):
        """Corners in pixels, and logits."""
        raw = self.convs[0](image - 0.5)[0].flatten(1).T
        fractions = torch.cat([raw[:, :2].sigmoid(), 0.1 + 0.4 * raw[:, 2:4].sigmoid()], 1)
        return box_convert(fractions, "cxcywh", "xyxy") * SIDE, 2 * raw[:, 4:] - 1

    def forward(self, image, sizes=None):
        if self.layout == "bytes":
            image = image.permute(0, 3, 1, 2) / 255
        boxes, logits = self.parts(image)
        scores, labels = logits.sigmoid().max(1)
        if self.layout == "table":
            return boxes[None], logits.sigmoid()[None]
        if self.layout == "columns":
            return torch.cat([box_convert(boxes, "xyxy", "cxcywh"), logits.sigmoid()], 1).T[None]
        if self.layout == "queries":
            return nn.functional.pad(logits, (0, 1), value=1.0)[None], box_convert(boxes, "xyxy", "cxcywh")[None] / SIDE
        kept = batched_nms(boxes, scores, labels, 0.5)
        kept = kept[scores[kept] > 0.3]
        boxes, scores, labels = boxes[kept], scores[kept], labels[kept]
        return {
            "lists": lambda: (boxes, labels, scores),
            "sized": lambda: (labels[None], (boxes / SIDE * sizes.repeat(1, 2))[None], scores[None]),
            "dets": lambda: (torch.cat([boxes, scores[:, None]], 1)[None], labels[None]),
            "rows": lambda: torch.cat([boxes, scores[:, None], labels[:, None]], 1)[None],
            "numbered": lambda: torch.cat([0 * scores[:, None], boxes, labels[:, None], scores[:, None]], 1),
            "bytes": lambda: (boxes[None, :, [1, 0, 3, 2]] / SIDE, labels[None] + 1.0, scores[None]),
        }[self.layout]()


OUTPUTS = {
    "table": ["boxes", "scores"],
    "columns": ["output"],
    "queries": ["logits", "pred_boxes"],
    "lists": ["a", "b", "c"],
    "sized": ["labels", "boxes", "scores"],
    "dets": ["dets", "labels"],
    "rows": ["output"],
    "numbered": ["output"],
    "bytes": ["detection_boxes", "detection_classes", "detection_scores"],
}


@cache
def box_graph(layout):
    image = torch.rand(1, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    if layout == "sized":
        example = image, torch.tensor([[SIDE, SIDE]])
        return written(Boxes(layout), example, OUTPUTS[layout], inputs=["images", "orig_target_sizes"])
    image = (255 * image).byte().permute(0, 2, 3, 1) if layout == "bytes" else image
    return written(Boxes(layout), image, OUTPUTS[layout])
