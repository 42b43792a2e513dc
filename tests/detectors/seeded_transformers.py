"""Small Transformers detectors with seeded weights, and what Transformers itself makes of a photo with them."""

import json
from functools import cache

import numpy as np
import torch
import transformers as hf
from PIL import Image

from detviz import load_detector

WORDS = ["cat", "red flag", "a man"]
NAMES = {0: "cat", 1: "dog", 2: "person"}
_RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [16, 32, 32, 64], "depths": [1] * 4}
_TIMM = {"model_type": "timm_backbone", "backbone": "test_resnet", "out_indices": [4]}
_STAGES = {"out_indices": [2, 3, 4]}
_SMALL = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 3, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
_SMALL |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "num_queries": 40}
_REAL_TIME = _SMALL | {
    "backbone_config": _RESNET | _STAGES | {"model_type": "rt_detr_resnet"},
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [32, 32, 64],
    "decoder_in_channels": [32] * 3,
}
_VIT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_WINDOWED = _VIT | {"image_size": 128, "patch_size": 16, "out_indices": [1, 2], "num_windows": 2}
_LIGHT = {"d_model": 32, "decoder_layers": 3, "decoder_ffn_dim": 32, "num_queries": 40, "group_detr": 2}
_LIGHT |= {"decoder_self_attention_heads": 2, "decoder_cross_attention_heads": 2}
_TOWER = _VIT | {"intermediate_size": 32}
_OWL = {"text_config": _TOWER | {"vocab_size": 55}, "vision_config": _TOWER | {"image_size": 128, "patch_size": 16}}
_ANY, _SQUARE = {"shortest_edge": 128, "longest_edge": 200}, {"height": 128, "width": 128}
KINDS = {
    "detr": ("Detr", "Detr", _ANY, _SMALL | {"backbone_config": _RESNET}),
    "detr-timm": ("Detr", "Detr", _ANY, _SMALL | {"backbone_config": _TIMM, "auxiliary_loss": True}),
    "detr-padded": ("Detr", "Detr", {"max_height": 128, "max_width": 128}, _SMALL | {"backbone_config": _RESNET}),
    "table": ("TableTransformer", "Detr", _ANY, _SMALL | {"backbone_config": _RESNET}),
    "conditional": ("ConditionalDetr", "ConditionalDetr", _ANY, _SMALL | {"backbone_config": _RESNET}),
    "deformable": ("DeformableDetr", "DeformableDetr", _ANY, _SMALL | {"backbone_config": _RESNET | _STAGES}),
    "two-stage": (
        "DeformableDetr",
        "DeformableDetr",
        _ANY,
        _SMALL
        | {"backbone_config": _RESNET | _STAGES, "two_stage": True, "with_box_refine": True}
        | {"two_stage_num_proposals": 50},
    ),
    "rt-detr": ("RTDetr", "RTDetr", _SQUARE, _REAL_TIME),
    "rt-detr-v2": ("RTDetrV2", "RTDetr", _SQUARE, _REAL_TIME),
    "d-fine": ("DFine", "RTDetr", _SQUARE, _REAL_TIME | {"decoder_n_points": [3, 6, 3]}),
    "lw-detr": (
        "LwDetr",
        "DeformableDetr",
        _SQUARE,
        _LIGHT
        | {"backbone_config": _WINDOWED | {"model_type": "lw_detr_vit", "num_windows": 4, "window_block_indices": [0]}}
        | {"projector_scale_factors": [1.0]},
    ),
    "rf-detr": (
        "RfDetr",
        "RfDetr",
        _SQUARE,
        _LIGHT | {"backbone_config": _WINDOWED | {"model_type": "rf_detr_dinov2"}},
    ),
    "yolos": ("Yolos", "Yolos", _ANY, _TOWER | {"image_size": [128, 192], "num_detection_tokens": 40}),
}
OWLS = {"owl-vit": ("OwlViT", "OwlViT", _SQUARE, _OWL), "owl-v2": ("Owlv2", "Owlv2", _SQUARE, _OWL)}


@cache
def seeded(kind):
    """The model and its processor. Weights are wide enough for queries, layers and classes to differ."""
    family, processor_family, size, options = (KINDS | OWLS)[kind]
    options = json.loads(json.dumps(options)) | ({"projection_dim": 32} if kind in OWLS else {"id2label": NAMES})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = getattr(hf, f"{family}ForObjectDetection")(getattr(hf, f"{family}Config")(**options)).eval()
        for name, tensor in model.state_dict().items():
            if name.endswith("weight") and tensor.ndim > 1:
                tensor.normal_(std=1 if "embeddings" in name else tensor[0].numel() ** -0.5)
            elif name.endswith(("running_var", "weight")):
                tensor.uniform_(0.7, 1.3)
            elif name.endswith(("running_mean", "bias", "tokens")) and "sampling" not in name:
                tensor.normal_(std=1 if name.endswith("tokens") else 0.1)
    padding = {"pad_size": _SQUARE} if kind == "detr-padded" else {}
    processor = getattr(hf, f"{processor_family}ImageProcessor")(size=size, **padding)
    if kind in OWLS:
        letters = [f"{letter}{end}" for end in ("", "</w>") for letter in "abcdefghijklmnopqrstuvwxyz"]
        tokens = {token: number for number, token in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
        tokenizer = hf.CLIPTokenizer(vocab=tokens, merges=[], pad_token="!", model_max_length=16)
        processor = getattr(hf, f"{family}Processor")(processor, tokenizer)
    return model, processor


def seeded_detector(kind):
    model, processor = seeded(kind)
    return load_detector(model, "cpu", processor=processor, prompt=WORDS if kind in OWLS else None)


@torch.inference_mode()
def outputs_of(model, processor, pixels, prompt=None, **options):
    words = {} if prompt is None else {"text": [list(prompt)]}
    inputs = processor(images=Image.fromarray(pixels), return_tensors="pt", **words)
    return model(**inputs, **options)


def assert_replays(trace, outputs, processor, thresholds):
    """The same boxes as Transformers' post-processing, to 0.05 pixel and 0.0001 in score."""
    post_process = getattr(processor, "image_processor", processor).post_process_object_detection
    for threshold in thresholds:
        (wanted,) = post_process(outputs, threshold=threshold, target_sizes=[trace.transform.photo[::-1]])
        found = trace.replay(score_floor=threshold).detections
        assert len(found) == len(wanted["scores"]) > 0
        gaps = np.abs(found.boxes[:, None] - wanted["boxes"].numpy()).max(axis=-1)
        is_same = (gaps < 0.05) & (np.abs(found.scores[:, None] - wanted["scores"].numpy()) < 1e-4)
        is_same &= found.labels[:, None] == wanted["labels"].numpy()
        assert is_same.any(axis=0).all() and is_same.any(axis=1).all()
