"""Names the models that detviz cannot open, and says what to do with each. Imports no torch."""

import re
from collections.abc import Iterable
from pathlib import Path

_RESULTS = "run it yourself, and open its results with --detections"
_ONNX = f"Export it to ONNX, or {_RESULTS}"
_SOURCE = f"Open the .pt or .onnx file that it was made from, or {_RESULTS}"
_FUNCTION = f"Pass detviz.load_detector a function that runs it, or {_RESULTS}"
TORCHSCRIPT = f"it is a TorchScript program, and detviz runs no code from a file. {_SOURCE}"

BY_SUFFIX = {
    ".engine": f"it is a TensorRT engine. {_SOURCE}",
    ".trt": f"it is a TensorRT engine. {_SOURCE}",
    ".tflite": f"it is a TensorFlow Lite (LiteRT) model. {_SOURCE}",
    ".mlmodel": f"it is a Core ML model. {_SOURCE}",
    ".mlpackage": f"it is a Core ML model. {_SOURCE}",
    ".torchscript": TORCHSCRIPT,
    ".pte": f"it is an ExecuTorch program. {_SOURCE}",
    ".ort": f"it is in ONNX Runtime's own format. {_SOURCE}",
    ".rknn": f"it is an RKNN model. {_SOURCE}",
    ".hef": f"it is a Hailo model. {_SOURCE}",
    ".pb": f"it is a TensorFlow graph. {_ONNX}",
    ".keras": f"it is a Keras model. {_ONNX}",
    ".weights": f"it holds Darknet weights. {_ONNX}",
    ".pdparams": f"it holds PaddlePaddle weights. {_ONNX}",
}
_BY_FOLDER = {
    "_openvino_model": f"it is an OpenVINO model. {_SOURCE}",
    "_ncnn_model": f"it is an NCNN model. {_SOURCE}",
    "_saved_model": f"it is a TensorFlow SavedModel. {_SOURCE}",
}
# Matched against the classes that a pickle names, and against the names of a checkpoint's tensors.
_BY_CONTENT = {
    r"^models\.yolo\.": (
        "it is a classic YOLOv5, YOLOv7 or YOLOv9, which only the code of its own repository rebuilds. "
        "Export it there (YOLOv5: python export.py --weights FILE --include onnx), and open the .onnx file"
    ),
    r"^yolov6\.": f"it is a YOLOv6. {_ONNX}",
    r"^mm(engine|det|cv)\.|(^|\.)neck\.lateral_convs\.|(^|\.)bbox_head\.": f"it is an MMDetection model. {_FUNCTION}",
    r"^detectron2\.|(^|\.)backbone\.(bottom_up|res2)\.": f"it is a Detectron2 model. {_FUNCTION}",
    r"(^|\.)head\.obj_preds\.": f"it is a YOLOX. {_FUNCTION}",
    r"(^|\.)model\.\d+\.cv2\.0\.2\.weight$": (
        "it holds the weights of an Ultralytics YOLO, but not its layers. Open the best.pt that training wrote"
    ),
    r"(^|\.)(query_embed\.weight|decoder\.dec_score_head\.|refpoint_embed\.weight)": (
        f"it is a DETR or one of its kin, as its authors' code saves it. {_ONNX}"
    ),
}


def named_by_path(path: Path) -> str | None:
    """What a file or folder is and what to do with it, to follow its name."""
    return BY_SUFFIX.get(path.suffix.lower()) or next(
        (text for ending, text in _BY_FOLDER.items() if path.name.endswith(ending)), None
    )


def named_by_content(names: Iterable[str]) -> str | None:
    listed = "\n".join(names)
    return next((text for pattern, text in _BY_CONTENT.items() if re.search(pattern, listed, re.MULTILINE)), None)
