"""The detectors that can be asked for by name. Imports no torch, so menus can list them at once."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detviz.detectors import foreign
from detviz.detectors.huggingface.files import cached_folder

DEFAULT = "faster-rcnn"
CHECKPOINT_SUFFIXES = (".pth", ".pt", ".ckpt", ".safetensors", ".onnx")
PRECISIONS = ("float32", "bfloat16")
NORM_EPS = 1e-5  # batch norm's, unless a builder says otherwise


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    summary: str


BUNDLED_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
BUNDLED = {
    entry.name: entry
    for entry in (
        Entry("rcnn", "R-CNN", "Selective search, then a CNN pass and SVMs for every region"),
        Entry("fast-rcnn", "Fast R-CNN", "Selective search, one backbone pass, RoIPool"),
        Entry("faster-rcnn", "Faster R-CNN", "Learned proposals and RoIAlign on a feature pyramid"),
        Entry("retinanet", "RetinaNet", "One stage: class scores at every anchor, trained with focal loss"),
        Entry("fcos", "FCOS", "One stage without anchors: points, distances and centerness"),
    )
}


@dataclass(frozen=True)
class StockFamily:
    """One of torchvision's detection classes, whose checkpoints and live modules detviz opens."""

    title: str
    adapter: str
    """Its `StockDetector`, as `module:name` under this package."""
    class_layers: tuple[str, ...]
    """Its checkpoints hold one of these tensors."""
    assumed: tuple[str, ...]
    """The fields of `Assumptions` that bear on it, beyond the builder and the classes."""
    has_background: bool = False
    """Whether label 0 is the background by construction."""


@dataclass(frozen=True)
class Pretrained(Entry):
    """One of torchvision's COCO detectors. `name` is its builder's."""

    file_name: str
    megabytes: float
    """In units of 2²⁰ bytes."""
    box_ap: float
    """Published, on COCO val2017, from 0 to 100."""
    family: StockFamily
    norm_eps: float
    """Batch norm's, once torchvision has loaded these weights."""
    usual: Mapping[str, Any] = field(hash=False)
    """The builder's defaults, where they differ from those of `Assumptions`."""
    shapes: str
    """Equal for builders whose checkpoints look the same."""

    @property
    def url(self) -> str:
        return f"https://download.pytorch.org/models/{self.file_name}"

    @property
    def hash_prefix(self) -> str:
        """The start of the file's SHA-256, which torch's convention puts in its name."""
        return Path(self.file_name).stem.rpartition("-")[2]

    @property
    def path(self) -> Path:
        return _hub_folder() / "checkpoints" / self.file_name

    @property
    def downloaded(self) -> bool:
        return self.path.is_file()


def _pretrained(
    name: str,
    title: str,
    family: StockFamily,
    file_ending: str,
    megabytes: float,
    box_ap: float,
    loaded_eps: float | None = None,
    shapes: str = "",
    **usual: Any,
) -> Pretrained:
    summary = f"COCO, box AP {box_ap:.1f}, {megabytes:.0f} MB"
    eps = usual.get("norm_eps", NORM_EPS) if loaded_eps is None else loaded_eps
    return Pretrained(
        name, title, summary, f"{name}{file_ending}.pth", megabytes, box_ap, family, eps, usual, shapes or name
    )


OCTAVES = (32, 64, 128, 256, 512)
_FPN_FIELDS = ("anchor_sizes", "aspect_ratios", "min_size", "max_size", "image_mean", "image_std", "norm_eps")
_DENSE_CLASS_LAYER = ("head.classification_head.cls_logits.weight",)
_FASTER = StockFamily(
    "Faster R-CNN",
    "faster_rcnn.detector:FasterRcnnDetector",
    ("roi_heads.box_predictor.cls_score.weight",),
    _FPN_FIELDS,
    has_background=True,
)
_RETINA = StockFamily(
    "RetinaNet", "retinanet.detector:RetinaNetDetector", _DENSE_CLASS_LAYER, (*_FPN_FIELDS, "norm_groups")
)
_FCOS = StockFamily("FCOS", "fcos.detector:FcosDetector", _DENSE_CLASS_LAYER, (*_FPN_FIELDS, "norm_groups"))
_SSD = StockFamily(
    "SSD",
    "ssd.detector:SsdDetector",
    ("head.classification_head.module_list.0.weight", "head.classification_head.module_list.0.1.weight"),
    ("image_mean", "image_std", "norm_eps"),
    has_background=True,
)
_VGG: dict[str, Any] = {"image_mean": (0.48235, 0.45882, 0.40784), "image_std": (1 / 255,) * 3}
_LITE: dict[str, Any] = {"image_mean": (0.5,) * 3, "image_std": (0.5,) * 3, "norm_eps": 1e-3}
_MOBILE: dict[str, Any] = {"shapes": "mobilenet", "anchor_sizes": (OCTAVES,) * 3}
_THIRDS = tuple(tuple(int(size * 2 ** (third / 3)) for third in range(3)) for size in OCTAVES)
_CELLS: dict[str, Any] = {"anchor_sizes": tuple((size // 4,) for size in OCTAVES), "aspect_ratios": (1.0,)}

_PRETRAINED = (
    _pretrained("fasterrcnn_resnet50_fpn", "Faster R-CNN ResNet-50", _FASTER, "_coco-258fb6c6", 159.743, 37.0, 0.0),
    _pretrained("fasterrcnn_resnet50_fpn_v2", "Faster R-CNN ResNet-50 v2", _FASTER, "_coco-dd69338a", 167.104, 46.7),
    _pretrained(
        "fasterrcnn_mobilenet_v3_large_fpn", "Faster R-CNN MobileNet", _FASTER, "-fb6a3cc7", 74.239, 32.8, **_MOBILE
    ),
    _pretrained(
        "fasterrcnn_mobilenet_v3_large_320_fpn",
        "Faster R-CNN MobileNet 320",
        _FASTER,
        "-907ea3f9",
        74.239,
        22.8,
        **_MOBILE,
        min_size=320,
        max_size=640,
    ),
    _pretrained(
        "retinanet_resnet50_fpn",
        "RetinaNet ResNet-50",
        _RETINA,
        "_coco-eeacb38b",
        130.267,
        36.4,
        0.0,
        anchor_sizes=_THIRDS,
    ),
    _pretrained(
        "retinanet_resnet50_fpn_v2",
        "RetinaNet ResNet-50 v2",
        _RETINA,
        "_coco-5905b1c5",
        146.037,
        41.5,
        anchor_sizes=_THIRDS,
    ),
    _pretrained("fcos_resnet50_fpn", "FCOS ResNet-50", _FCOS, "_coco-99b0c9b7", 123.608, 39.2, **_CELLS),
    _pretrained("maskrcnn_resnet50_fpn", "Mask R-CNN ResNet-50 (boxes)", _FASTER, "_coco-bf2d0c1e", 169.84, 37.9, 0.0),
    _pretrained(
        "maskrcnn_resnet50_fpn_v2", "Mask R-CNN ResNet-50 v2 (boxes)", _FASTER, "_coco-73cbd019", 177.219, 47.4
    ),
    _pretrained(
        "ssd300_vgg16", "SSD VGG-16", _SSD, "_coco-b556d3b4", 135.988, 25.1, min_size=300, max_size=300, **_VGG
    ),
    _pretrained(
        "ssdlite320_mobilenet_v3_large",
        "SSDlite MobileNet",
        _SSD,
        "_coco-a79551df",
        13.418,
        21.3,
        min_size=320,
        max_size=320,
        **_LITE,
    ),
)
TORCHVISION = {entry.name: entry for entry in _PRETRAINED}
FAMILIES = tuple(dict.fromkeys(entry.family for entry in _PRETRAINED))


@dataclass(frozen=True)
class Hosted(Entry):
    """A model on Hugging Face, under its `name` there."""

    megabytes: float
    trait: str

    @property
    def downloaded(self) -> bool:
        return cached_folder(self.name) is not None


HUGGING_FACE = {
    name: Hosted(name, title, f"{summary}, {megabytes} MB", megabytes, trait)
    for name, title, summary, megabytes, trait in (
        ("facebook/detr-resnet-50", "DETR ResNet-50", "COCO, a box from each of 100 queries", 159, "COCO"),
        ("google/owlvit-base-patch32", "OWL-ViT B/32", "Finds whatever you name in words", 586, "any words"),
    )
}
ENTRIES: dict[str, Entry] = {**BUNDLED, **TORCHVISION, **HUGGING_FACE}


def family_titles() -> str:
    *others, last = (family.title for family in FAMILIES)
    return f"{', '.join(others)} or {last}"


def is_checkpoint(path: str | os.PathLike[str]) -> bool:
    """Whether a file's name marks it as a model, be it one that detviz can only name."""
    return Path(path).suffix.lower() in (*CHECKPOINT_SUFFIXES, *foreign.BY_SUFFIX)


def _hub_folder() -> Path:
    """Where `torch.hub.get_dir()` points."""
    if chosen := getattr(sys.modules.get("torch.hub"), "_hub_dir", None):
        return Path(chosen)
    home = os.environ.get("TORCH_HOME", Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch"))
    return Path(home).expanduser() / "hub"
