"""Users' checkpoints and live modules, against torchvision's own forward pass."""

import argparse
import collections
import json
import sys
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from seeded_networks import calibrated, seeded
from test_replay import assert_same_detections
from torch import nn
from torchvision.models import mobilenet_v2
from torchvision.models.detection import FCOS, FasterRCNN, RetinaNet
from torchvision.models.detection._utils import overwrite_eps
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.retinanet import RetinaNetClassificationHead, RetinaNetHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision.transforms.functional import to_tensor

from detviz import InputError, load_detector
from detviz.cli.model import assumed_values, assumption_notes
from detviz.detectors.assumptions import Assumptions, Contradiction, path_beside
from detviz.detectors.catalogue import TORCHVISION
from detviz.detectors.checkpoints import read_checkpoint
from detviz.detectors.cpu import onednn
from detviz.detectors.weights import load_network, save_network, weights_path

PIXELS = np.random.default_rng(1).integers(0, 256, (45, 60, 3), dtype=np.uint8)
SMALL = {"min_size": 96, "max_size": 160}
MOBILE = "fasterrcnn_mobilenet_v3_large_fpn"


def assert_replays(detector, network, input_size=None):
    with torch.inference_mode():
        expected = network([to_tensor(PIXELS)])[0]
    assert len(expected["scores"])
    assert_same_detections(detector.trace(PIXELS, input_size).replay().detections, expected)


def older_name(name):
    """As torchvision 0.12 wrote it."""
    parts = name.split(".")
    if name.startswith("backbone.fpn.") and parts[2].endswith(("inner_blocks", "layer_blocks")):
        del parts[4]
    elif name.startswith("rpn.head.conv."):
        del parts[3:5]
    elif name.startswith("head.") and parts[2] == "conv" and len(parts) == 6:
        parts[3:5] = [str(2 * int(parts[3]))]
    return ".".join(parts)


def prefixed(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def reference_file(tensors, **arguments):
    schedule = {"milestones": collections.Counter([16, 22])}
    return {"model": tensors, "lr_scheduler": schedule, "args": argparse.Namespace(lr=0.02, **arguments), "epoch": 3}


def lightning_file(tensors):
    extras = {"best": np.float64(0.4), "dirpath": Path("runs"), "counts": collections.defaultdict(list, a=[1])}
    return {"state_dict": prefixed("model.", tensors) | {"loss_weight": torch.ones(1)}, "callbacks": extras}


def training_state(tensors):
    criterion = nn.Sequential(nn.CrossEntropyLoss(torch.ones(3)), nn.ModuleDict({"box": nn.SmoothL1Loss()}))
    recent = [collections.deque([0.5, 0.4], maxlen=20), collections.deque()]
    optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters())
    return {"model": tensors, "torch": torch.__version__, "recent": recent, "loss": criterion, "optimizer": optimizer}


FORMS = {
    "state.pth": lambda tensors, path: torch.save(training_state(tensors), path),
    "legacy-state.pth": lambda tensors, path: torch.save(
        training_state(tensors) | {"loss": None}, path, _use_new_zipfile_serialization=False
    ),
    "bare.pth": torch.save,
    "parallel.pt": lambda tensors, path: torch.save(prefixed("module.", tensors), path),
    "compiled.pt": lambda tensors, path: torch.save({"model_state_dict": prefixed("_orig_mod.", tensors)}, path),
    "reference.pth": lambda tensors, path: torch.save(reference_file(tensors), path),
    "legacy.pth": lambda tensors, path: torch.save(reference_file(tensors), path, _use_new_zipfile_serialization=False),
    "lightning.ckpt": lambda tensors, path: torch.save(lightning_file(tensors), path),
    "averaged.pth": lambda tensors, path: torch.save(
        {"ema": dict.fromkeys(tensors, torch.ones(1)), "model": tensors}, path
    ),
    "plain.safetensors": save_file,
}


@cache
def small_mobile():
    return seeded(MOBILE, num_classes=3, **SMALL)


@pytest.fixture
def checkpoint(tmp_path):
    torch.save(small_mobile().state_dict(), tmp_path / "best.pth")
    yield tmp_path / "best.pth"
    (tmp_path / "best.pth").unlink()


@pytest.mark.parametrize("builder", [name for name in TORCHVISION if "fpn" in name])
def test_every_builder_in_every_form_replays_to_torchvisions_detections(builder, tmp_path):
    network = seeded(builder, num_classes=4)
    tensors, usual_size = network.state_dict(), (network.transform.min_size[-1], network.transform.max_size)
    network.transform.min_size, network.transform.max_size = (96,), 160
    if "rcnn" in builder:
        network.roi_heads.mask_roi_pool = None  # boxes do not depend on masks, which are slow
    if "_v2" not in builder:
        tensors = {older_name(name): value for name, value in tensors.items() if "num_batches" not in name}

    # What a form changes is the reading, so one form is replayed, and the rest must read the same.
    path = tmp_path / "model.pth"
    torch.save(reference_file(tensors, model=builder), path)
    detector = load_detector(path, "cpu")
    assert (detector.assumptions.builder, detector.info.input_size) == (builder, usual_size[0])
    assert detector.assumptions.max_size == usual_size[1]
    assert detector.info.class_names == ("background", "class 1", "class 2", "class 3")
    assert_replays(detector, network, 96)
    path.unlink()

    thin = {name: value.flatten()[:8].clone() for name, value in network.state_dict().items()}
    for name, save in FORMS.items():
        save(thin, tmp_path / name)
        read = read_checkpoint(tmp_path / name).tensors
        assert read.keys() - {"loss_weight"} == thin.keys()
        assert all(torch.equal(read[key], thin[key]) for key in thin)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_loads(form, tmp_path):
    FORMS[form](small_mobile().state_dict(), tmp_path / form)
    assert_replays(load_detector(str(tmp_path / form), "cpu"), small_mobile(), 96)
    (tmp_path / form).unlink()


def test_the_file_beside_a_checkpoint_corrects_what_was_assumed(checkpoint):
    first = load_detector(checkpoint, "cpu")
    assert first.assumptions == Assumptions.usual(MOBILE)
    by_hand = {"builder": "fasterrcnn_mobilenet_v3_large_320_fpn", "class_names": ["__background__", "König", "pawn"]}
    path_beside(checkpoint).write_text(json.dumps(by_hand, ensure_ascii=False), "utf-8-sig")
    second = load_detector(checkpoint, "cpu")
    assert second.info.class_names == ("background", "König", "pawn")
    assert (second.info.input_size, second.info.defaults.top_k) == (320, 150)

    corrected = replace(second.assumptions, anchor_sizes=((8, 16, 32, 64, 128.5),) * 3, min_size=64)
    corrected.save(checkpoint)
    third = load_detector(checkpoint, "cpu")
    assert third.assumptions == corrected
    assert len({first.fingerprint, second.fingerprint, third.fingerprint}) == 3
    assert load_detector(checkpoint, "cpu", assumptions=first.assumptions).fingerprint == first.fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"min_size": 5}', "min_size must be between"),
        ('{"min_size": "big"}', "min_size"),
        ('{"classes": []}', "'classes' is not one of its fields"),
        ('{"format": 2}', "later release"),
        ('{"aspect_ratios": [0]}', "aspect_ratios needs numbers above 0"),
        ('{"builder": "yolo"}', "must be one of"),
        ("{", "truncated"),
    ],
)
def test_a_faulty_file_of_assumptions_is_named(text, message, tmp_path):
    path_beside(tmp_path / "best.pth").write_text(text)
    with pytest.raises(InputError, match=f"best.pth.detviz.json: .*{message}"):
        Assumptions.usual(MOBILE).corrected_beside(tmp_path / "best.pth")


@pytest.mark.parametrize(
    "change",
    [
        {"class_names": ("a", "b", "c")},
        {"background": False},
        {"anchor_sizes": ((32,),)},
        {"builder": "fcos_resnet50_fpn"},
    ],
)
def test_an_assumption_that_the_shapes_rule_out_is_a_question(change, checkpoint):
    with pytest.raises(Contradiction) as caught:
        load_detector(checkpoint, "cpu", assumptions=replace(Assumptions.usual(MOBILE), **change))
    assert [caught.value.field] == list(change)


def test_other_anchors_are_asked_for_and_then_replay_on_another_resnet(tmp_path):
    sizes, ratios = tuple((size, size * 1.5) for size in (8, 16, 32, 64, 128)), (1.0, 3.0)
    anchors, path = AnchorGenerator(sizes, (ratios,) * 5), tmp_path / "own.pt"
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    network = calibrated(FasterRCNN(backbone, 3, rpn_anchor_generator=anchors, **SMALL))
    torch.save(network.state_dict(), path)
    with pytest.raises(Contradiction, match="4 anchors a cell") as caught:
        load_detector(path, "cpu")
    answer = replace(caught.value.assumptions, anchor_sizes=sizes, aspect_ratios=ratios, **SMALL)
    assert_replays(load_detector(path, "cpu", assumptions=answer), network)


def test_cocos_weights_run_with_the_batch_norm_eps_that_torchvision_gives_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    entry = TORCHVISION["retinanet_resnet50_fpn"]
    network = seeded(entry.name, **SMALL)
    stem = network.backbone.body
    stem.conv1.weight.data *= 1e-2  # a variance small enough for eps to matter
    stem.bn1.running_mean *= 1e-2
    stem.bn1.running_var *= 1e-4
    entry.path.parent.mkdir(parents=True)
    torch.save(network.state_dict(), entry.path)
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: torch.load(entry.path))
    official = sys.modules["torchvision.models.detection"].retinanet_resnet50_fpn(weights="COCO_V1", **SMALL).eval()
    detector = load_detector(entry.name, "cpu")
    assert detector.assumptions is None
    assert detector.info.class_names[:2] + detector.info.class_names[12:14] == (
        "background",
        "person",
        "N/A",
        "stop sign",
    )
    assert_replays(detector, official, 96)
    overwrite_eps(official, 1e-5)
    with pytest.raises(AssertionError):
        assert_replays(detector, official, 96)
    entry.path.unlink()


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_file_never_runs_code(zipped, tmp_path):
    content = {"extra": Touching(tmp_path / "made")}
    torch.save(content, tmp_path / "model.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="state_dict"):
        load_detector(tmp_path / "model.pth")
    assert not (tmp_path / "made").exists()


def test_files_that_are_no_detector_say_why(checkpoint, tmp_path):
    tensors, path = small_mobile().state_dict(), tmp_path / "other.pth"
    for content, message in [
        (nn.Linear(1, 1), "whole pickled model"),
        ({"model": nn.Linear(1, 1), "best": torch.ones(1)}, "whole pickled model"),
        (nn.Linear(1, 1).state_dict(), "holds no torchvision"),
        ([1, 2], "no named tensors"),
        ({key: value for key, value in tensors.items() if ".fpn." not in key}, "does not fit .*Missing key"),
        (tensors | {"rpn.head.cls_logits.bias": torch.full([15], torch.nan)}, "not finite"),
        (b"", "damaged"),
        (b"<html>Not found</html>", "no checkpoint"),
        (checkpoint.read_bytes()[:5000], "damaged"),
    ]:
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
        with pytest.raises(InputError, match=f"other.pth: .*{message}"):
            load_detector(path, "cpu")


def resnet18_pyramid(**options):
    return resnet_fpn_backbone(backbone_name="resnet18", weights=None, **options)


def one_stage_pyramid(p6_from=256):
    return resnet18_pyramid(returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(p6_from, 256))


@pytest.mark.parametrize("kind", [RetinaNet, FCOS])
def test_a_head_with_one_output_has_no_background(kind, tmp_path):
    network, path = calibrated(kind(one_stage_pyramid(), 1, **SMALL)), tmp_path / "one.pth"
    torch.save(network.state_dict(), path)
    detector = load_detector(path, "cpu")
    assert (detector.info.class_names, detector.assumptions.background) == (("class 0",), False)
    assert load_detector(network, "cpu").info.class_names == ("class 0",)
    for names in (["weed"], ["__background__", "weed"]):
        path_beside(path).write_text(json.dumps({"class_names": names, "background": True}))
        for model, given in [(path, None), (path, names), (network, names)]:
            assert load_detector(model, "cpu", given).info.class_names == ("weed",)


def test_a_softmax_over_the_background_alone_is_refused(tmp_path):
    network = FasterRCNN(resnet18_pyramid(), 1)
    torch.save(network.state_dict(), tmp_path / "one.pth")
    for model in (network, tmp_path / "one.pth"):
        with pytest.raises(InputError, match="its one label is the background"):
            load_detector(model, "cpu")


@pytest.mark.parametrize(("v2", "groups"), [(False, 32), (False, 8), (True, None)])
def test_a_retinanet_whose_class_head_was_swapped_replays(v2, groups, tmp_path):
    def norm(groups):
        return groups and partial(nn.GroupNorm, groups)

    head = RetinaNetHead(256, 9, 91, norm(32 if v2 else None))
    head.classification_head = RetinaNetClassificationHead(256, 9, 3, norm_layer=norm(groups))
    network = calibrated(RetinaNet(one_stage_pyramid(512 if v2 else 256), 3, head=head, **SMALL))
    torch.save(network.state_dict(), tmp_path / "swapped.pth")
    if groups == 8:
        path_beside(tmp_path / "swapped.pth").write_text('{"norm_groups": 8}')
    detector = load_detector(tmp_path / "swapped.pth", "cpu")
    assert detector.assumptions.builder.endswith("_v2") == v2
    assert_replays(detector, network, 96)


def test_weights_that_are_not_finite_are_refused_however_they_arrive(tmp_path):
    network, spec = load_network(weights_path("fcos"))
    network.head.regression_head.bbox_reg.weight.data[0, 0, 0, 0] = torch.nan
    save_network(network, spec, tmp_path / "trained.safetensors")
    save_file(small_mobile().state_dict() | {"rpn.head.cls_logits.bias": torch.full([15], torch.inf)}, tmp_path / "own")
    for model in (network, tmp_path / "trained.safetensors", tmp_path / "own"):
        with pytest.raises(InputError, match="is not finite"):
            load_detector(model, "cpu")


def test_commands_list_every_assumption(checkpoint, detector_named):
    detector = load_detector(checkpoint, "cpu")
    values = json.loads(json.dumps(assumed_values(detector)))
    assert values.keys() == {field.name for field in fields(Assumptions)} - {"norm_groups"} | {"settings"}
    assert values["settings"]["score_floor"] == small_mobile().roi_heads.score_thresh
    (note,) = assumption_notes(detector, str(checkpoint))
    assert all(text in note for text in (MOBILE, "1333", "0.5, 1, 2", "0.485", "0.229", "1e-05", "thresholds"))
    assert (assumed_values(detector_named("fcos")), assumption_notes(detector_named("fcos"), "fcos")) == ({}, [])


class OwnBackbone(nn.Module):
    out_channels = 32

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 32, 8, stride=8)

    def forward(self, images):
        maps = self.conv(images)
        return maps - maps.view(len(maps), -1).mean() + self.conv.out_channels / 100


def one_map_detector(kind, backbone):
    anchors = AnchorGenerator(((16,),), ((1.0,),)) if kind is FCOS else AnchorGenerator(((16, 40),), ((0.4, 1.0),))
    if kind is not FasterRCNN:
        return kind(backbone, 3, anchor_generator=anchors, score_thresh=0.001, **SMALL)
    pooler = MultiScaleRoIAlign(["0"], 7, 0)
    return kind(backbone, 3, rpn_anchor_generator=anchors, box_roi_pool=pooler, **SMALL)


def stock_backbone():
    backbone = mobilenet_v2().features[:7]
    backbone.out_channels = 32
    return backbone


@pytest.mark.parametrize("backbone", [OwnBackbone, stock_backbone])
@pytest.mark.parametrize("kind", [FasterRCNN, RetinaNet, FCOS])
def test_a_live_module_replays_and_is_left_unchanged(kind, backbone):
    network = calibrated(one_map_detector(kind, backbone())).train()
    before = (repr(network), [(value.clone(), value.stride()) for value in network.state_dict().values()])
    detector = load_detector(network, "cpu", ["cat", "dog"])
    assert detector.info.class_names == ("background", "cat", "dog")
    assert detector.assumptions is None
    detector.trace(PIXELS)
    assert repr(network) == before[0]
    assert all(module.training for module in network.modules())
    assert all(parameter.requires_grad for parameter in network.parameters())
    for value, (old, strides) in zip(network.state_dict().values(), before[1], strict=True):
        assert torch.equal(value, old)
        assert value.stride() == strides
    assert_replays(detector, network.eval())


@pytest.mark.parametrize("kind", [FasterRCNN, RetinaNet])
def test_the_operators_of_other_processors_and_devices_agree(kind, monkeypatch):
    monkeypatch.setattr(onednn, "serves", lambda _weight: False)
    network = calibrated(kind(resnet_fpn_backbone(backbone_name="resnet18", weights=None), 3, **SMALL))
    assert_replays(load_detector(network, "cpu"), network)


def test_a_live_modules_hooks_still_count():
    network = calibrated(one_map_detector(RetinaNet, stock_backbone()))
    network.backbone[0][1].register_forward_hook(lambda _module, _inputs, output: output * 2)
    assert_replays(load_detector(nn.DataParallel(network), "cpu"), network.cpu())


def test_live_modules_that_replay_would_misreport_are_refused():
    class SoftNms(RetinaNet):
        def postprocess_detections(self, *arguments): ...

    for model, names, message in [
        (one_map_detector(SoftNms, OwnBackbone()), None, "its own postprocess_detections"),
        (nn.Linear(1, 1), None, "detviz traces"),
        (one_map_detector(FCOS, OwnBackbone()), ["cat"], "3 labels"),
    ]:
        with pytest.raises(InputError, match=message):
            load_detector(model, "cpu", names)


@pytest.mark.parametrize("builder", [MOBILE, "fcos_resnet50_fpn"])
def test_bfloat16_stays_close_and_records_float32(builder, monkeypatch):
    monkeypatch.setattr("detviz.detectors.torchvision.base.has_fast_bfloat16", lambda _: True)
    network = small_mobile() if builder == MOBILE else seeded(builder, num_classes=3, **SMALL)
    exact, rough = (load_detector(network, "cpu", precision=precision) for precision in ("float32", "bfloat16"))
    a, b = exact.trace(PIXELS), rough.trace(PIXELS)
    assert exact.fingerprint != rough.fingerprint
    assert b.dense.logits.dtype == b.levels[0].features.dtype == b.replay().detections.boxes.dtype == np.float32
    assert 0 < np.abs(a.dense.logits - b.dense.logits).mean() < 0.1 * a.dense.logits.std()


@pytest.mark.parametrize("operator", ["_convolution_pointwise", "_linear_pointwise", "_reorder_convolution_weight"])
@pytest.mark.parametrize("fault", ["gone", "wrong"])
def test_a_torch_whose_private_operators_have_changed_gives_the_same_detections(operator, fault, monkeypatch):
    real = getattr(torch.ops.mkldnn, operator)
    changed = None if fault == "gone" else lambda first, *rest: real(first + 1, *rest)
    monkeypatch.setattr(torch.ops.mkldnn, operator, changed)
    monkeypatch.setattr(onednn, "_supports", cache(onednn._supports.__wrapped__))  # as in a new process
    assert_replays(load_detector(small_mobile(), "cpu"), small_mobile())
