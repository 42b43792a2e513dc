"""From a slider's or the mouse's move to the painted frame, in every view of the real window at 1600×1000."""

import sys
import tempfile
from pathlib import Path

from hand import Drags, modes, new_window, settle
from inputs import PHOTO, crowded_photo

import detviz
from detviz.workspace.opening import Request

sys.path.insert(0, str(Path(__file__).parents[1] / "detectors"))
from seeded_networks import seeded

# In a stage's further modes these two draw nothing that its first mode and the NMS IoU do not.
ONLY_IN_FIRST_MODE = ("Confidence", "Match IoU")


def view_rows(title, detector, path=PHOTO, only=None):
    """Every stage and page, or `only` some."""
    window = new_window()
    window.start(Request([path]), detector)
    settle(window)
    sliders, mouse = Drags(window), Drags(window)
    for name in only or [*window.stages, *(name for name, button in window.places.items() if button.isVisible())]:
        (window.toggle_place if name in window.places else window.show_stage)(name)
        settle(window)
        mouse.try_boxes(name)
        for mode in modes(window, name):
            sliders.try_sliders(mode, skipped=() if mode == name or name in window.places else ONLY_IN_FIRST_MODE)
            mouse.try_mouse(mode)
    window.close()
    return [sliders.row(f"{title}: sliders"), mouse.row(f"{title}: hover, pan, zoom, click and draw")]


def measure():
    def resnet(family, classes=91):
        return detviz.load_detector(seeded(f"{family}_resnet50_fpn", num_classes=classes), "cpu")

    with tempfile.TemporaryDirectory() as folder:
        yield from view_rows("Bundled Faster R-CNN, 500 objects", "faster-rcnn", crowded_photo(Path(folder)))
    yield from view_rows("ResNet-50 Faster R-CNN", resnet("fasterrcnn"))
    last = ("scores", "nms", "detections", "losses")
    yield from view_rows("ResNet-50 RetinaNet", resnet("retinanet"), only=("pyramid", "anchors", *last))
    yield from view_rows("ResNet-50 FCOS", resnet("fcos"), only=("points", *last))
    yield from view_rows("ResNet-50 FCOS, 1,200 classes", resnet("fcos", 1200), only=("points", "scores", "nms"))
    yield from view_rows("Bundled R-CNN", "rcnn", only=("proposals", "warp", "scores", "nms", "mining"))
