"""The settings that are off their defaults, shown beside the metrics that they bear on. A click resets one."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from detviz.datasets.notes import counted
from detviz.evaluation.protocols import COCO_MAX_DETECTIONS
from detviz.pipeline.settings import NMS_NAMES, Settings
from detviz.ui.widgets.pills import Pill, Pills
from detviz.ui.widgets.prose import number_text
from detviz.ui.widgets.thresholds import parameter_of
from detviz.workspace.dataset.class_map import Corrections
from detviz.workspace.photo_filter import PhotoFilter
from detviz.workspace.tuning import USUAL_CONFIDENCE, USUAL_MATCH_IOU
from detviz.workspace.workspace import Workspace


class ChangedSettings(Pills):
    def __init__(self, workspace: Workspace, most_lines: int = 2, only: Collection[str] | None = None) -> None:
        """`only` names the settings that bear on these metrics, where not all do."""
        super().__init__("" if only else "At the default settings", most_lines)
        self._workspace, self._only = workspace, only

    def refresh(self) -> None:
        self.show_pills([pill for name, pill in _changed(self._workspace) if self._only is None or name in self._only])


def changed_texts(workspace: Workspace) -> list[str]:
    return [pill.text for _, pill in _changed(workspace)]


def _pill(text: str, default: object, reset: Callable[[], object]) -> Pill:
    return Pill(text, f"Click to go back to the default, {default}", reset)


def _changed(workspace: Workspace) -> Iterator[tuple[str, Pill]]:
    """Those whose controls are always in view come last, as they may not fit."""
    tuning, model = workspace.tuning, workspace.model
    detector = tuning.detector
    if any(workspace.filter):
        class_name, split = workspace.filter
        text = "Only" + f" {split}" * bool(split) + " photos" + f" with {class_name}" * bool(class_name)
        yield "filter", _pill(text, "all photos", partial(workspace.set_filter, PhotoFilter()))
    if model and detector.input_size:
        reset = partial(workspace.set_input_size, None)
        yield "input_size", _pill(f"Input size {detector.input_size}", model.input_size, reset)
    if detector.tile:
        yield "tile", _pill(f"Tiles of {detector.tile} px", "the whole photo", partial(workspace.set_tile, None))
    if workspace.runner and (precision := workspace.runner.detector.precision) != "float32":
        yield "precision", _pill(precision, "float32", partial(workspace.set_precision, "float32"))
    if tuning.protocol:
        usual = workspace.usual_protocol
        reset = partial(workspace.set_protocol, usual)
        yield "protocol", _pill(f"Protocol {tuning.protocol.upper()}", usual.upper(), reset)
    if (cap := workspace.scoring.cap) not in (None, COCO_MAX_DETECTIONS):
        yield "cap", _pill(f"Cap per class {cap}", COCO_MAX_DETECTIONS, partial(workspace.set_protocol, "coco"))
    if overrides := workspace.dataset.valid_overrides:
        text = f"{counted(len(overrides), 'class')} remapped"
        yield "mapping", _pill(text, "a match by name", Corrections(workspace).clear)
    for name in sorted(detector.settings, key="nms_iou".__eq__):
        default = getattr(model.defaults if model else Settings(), name)
        reset = partial(workspace.change, **{name: default})
        if name == "use_centerness":
            yield name, _pill("Centerness off", "on", reset)
        elif name == "nms":
            text = NMS_NAMES[detector.settings[name]]
            yield name, _pill(text[0].upper() + text[1:], NMS_NAMES[default], reset)
        elif name == "multi_label":
            yield name, _pill("Best class only" if default else "Every class", "on" if default else "off", reset)
        else:
            parameter = parameter_of(model, name)
            now, usual = (
                value if isinstance(value, str) else number_text(value, parameter.decimals)
                for value in (detector.settings[name], default)
            )
            yield name, _pill(f"{parameter.title} {now}", usual, reset)
    if tuning.match_iou != USUAL_MATCH_IOU:
        reset = partial(workspace.set_match_iou, USUAL_MATCH_IOU)
        yield "match_iou", _pill(f"Match IoU {number_text(tuning.match_iou)}", number_text(USUAL_MATCH_IOU), reset)
    if detector.confidence is not None or detector.class_confidences:
        default = model.confidence if model else USUAL_CONFIDENCE
        reset = partial(workspace.set_confidence, default)
        value = "by class" if detector.class_confidences else number_text(workspace.confidence)
        yield "confidence", _pill(f"Confidence {value}", number_text(default), reset)
