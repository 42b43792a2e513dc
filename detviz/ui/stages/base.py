"""What the window needs from a stage's view, and the controls that views share."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, cast

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from detviz.detectors.base import Detector
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.settings import NMS_NAMES, PARAMETERS, TILE
from detviz.pipeline.trace import Replay, Trace
from detviz.ui import theme
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.controls import Choice, Menu, Slider, switch
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import Markup
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.thresholds import setting_slider
from detviz.workspace.derived import Derived, Value
from detviz.workspace.jobs import Worker
from detviz.workspace.selection import Selection
from detviz.workspace.watching import Watched
from detviz.workspace.workspace import Workspace

_TILES = (320, 480, 640, 960, 1280)


class StageView(QObject, Scene):
    """A function of the replay and the selection. It is built once a trace exists, and anew for each detector.

    When anything that it last read from `self.workspace` has changed, the window calls `follow` (if the selection or
    the photo is new), `refresh`, `describe` and `draw`. A view that reads `trace` but not `replay` sits out a drag.

    The same view is a slide in Present and in exports, laid out at 960×540. It needs no code of its own for that:

    - What leads is the photo under `draw`, or else `figure`. `panel` is the second figure: about 480×200 in the window,
      and on a slide 310×200 beside the photo, or 130 high under a wide figure.
    - `formula` is typeset, with the selection's numbers. Hovering a term lights its `place` on the photo. For anything
      else, look at `lit` in `refresh` or `draw`.
    - `caption` is all the prose that a slide has, and each frame of an animation has its own.
    - `key_controls` are the only controls on a slide. An export has none.
    - Where the textbook's form differs from the model's, set `has_textbook`, and show the one that `textbook` asks for,
      named as such. There is one switch for all views.
    """

    needs_trace: ClassVar[bool] = True
    about = ""
    """What the stage does, in two sentences."""
    hint = ""
    """What the mouse does here."""
    has_textbook = False
    """Whether the switch between the model and the textbook changes anything here."""
    shows_curve = False
    """Whether the precision-recall curve of the open photos bears on this stage."""
    touched = Signal()
    """The view's own state changed."""
    stage_wanted = Signal(str)
    model_wanted = Signal(str)
    """A detector's name in the catalogue."""
    look_wanted = Signal(object)
    """A box of the photo to zoom to, or None for all of it."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.watched = Watched(workspace)
        self.workspace = cast(Workspace, self.watched)
        self.controls: list[QWidget] = []
        self.figure: QWidget | None = None
        """A diagram or a plot that leads in place of the photo. Set it in `__init__`."""
        self.panel: QWidget | None = None
        self.shows: Literal["photo", "figure", "both"] = "photo"
        """What gets the large room. `refresh` may change it. With both, the photo has a third."""
        self.presents_panel = True
        """Whether `panel` goes on slides. `refresh` may change it."""
        self.is_wide = False
        """Whether what `draw` shows needs a slide's whole width, as two scenes and a figure always do."""
        self.lit = ""
        """The name of the formula's term that is under the mouse."""
        self.scenes: Sequence[Scene] = ()
        """Canvases to show side by side, in place of the view itself."""
        self.camera: Camera | None = None
        """Set by a view that frames something other than the whole photo."""
        self.pointer: np.ndarray | None = None
        self._bound: dict[str, Slider] = {}
        self._nms_method: Menu | None = None
        self._input_size: Slider | None = None

    @property
    def replay(self) -> Replay:
        assert self.workspace.replay is not None
        return self.workspace.replay

    @property
    def trace(self) -> Trace:
        assert self.workspace.trace is not None
        return self.workspace.trace

    @property
    def dense(self) -> DenseOutput:
        assert self.trace.dense is not None
        return self.trace.dense

    @property
    def grid(self) -> PriorGrid:
        return self.dense.grid

    @property
    def detector(self) -> Detector:
        assert self.workspace.runner is not None
        return self.workspace.runner.detector

    @property
    def model(self) -> ModelInfo:
        return self.trace.model

    @property
    def selection(self) -> Selection:
        return self.workspace.selection

    @property
    def textbook(self) -> bool:
        return self.workspace.textbook

    def derive(self, worker: Worker, work: Callable[..., Value], **options: Any) -> Derived[Value]:
        """Background work that redraws the view when it is done, and ends with the view."""
        derived = Derived(worker, work, self.touched.emit, **options)
        self.destroyed.connect(lambda: derived.forget())
        return derived

    def inherit(self, earlier: "StageView") -> None:
        """Take over from this stage's view for the last detector, which was on show and is about to be deleted."""

    def follow(self) -> None:
        """Turn to a new selection or photo."""

    def refresh(self) -> None:
        """Bring the controls and the panel up to date."""

    def describe(self) -> Markup:
        return Markup()

    def formula(self) -> Formula | None:
        """Called after `refresh`. `widgets/formula.py` has an example, and `worked` for sums that check by hand."""
        return None

    def caption(self) -> str:
        """What is to be seen now, in plain text of 200 characters at most."""
        return self.about

    def key_controls(self) -> Sequence[QWidget | str]:
        """One, or two: from `controls` or `panel`, or the window's "confidence", "nms_iou" or "match_iou"."""
        player = getattr(self, "player", None)
        return [player] if isinstance(player, Player) else self.controls[:1]

    def activate(self, target: str) -> None:
        """A link in the description was clicked. Its target is a stage's name, and optionally `/source/label`."""
        stage, *numbers = target.split("/")
        if numbers:
            self.workspace.select_source(*map(int, numbers))
        if stage:
            self.stage_wanted.emit(stage)

    def hover(self, point: np.ndarray | None) -> None:
        self.pointer = point
        self.touched.emit()

    def show_settings(self) -> None:
        for name, slider in self._bound.items():
            slider.show_value(getattr(self.workspace.settings, name))
        if self._input_size:
            self._input_size.show_value(self.workspace.input_size or self.model.input_size)
        if self._nms_method:
            self._nms_method.show_index(list(NMS_NAMES).index(self.workspace.settings.nms))

    def add_setting(self, name: str) -> Slider:
        self._bound[name] = setting_slider(self.workspace, name)
        self.controls.append(self._bound[name])
        return self._bound[name]

    def add_settings(self, *stages: str) -> None:
        """A slider for each threshold of the steps that these stages show."""
        for step in self.model.steps:
            for parameter in step.parameters if step.stage in stages else ():
                if parameter.drops:
                    self.add_setting(parameter.name)

    def add_nms_method(self) -> Menu:
        methods, parameter = list(NMS_NAMES), PARAMETERS["nms"]
        names = [name[0].upper() + name[1:] for name in NMS_NAMES.values()]
        self._nms_method = self.add_menu(parameter.title, parameter.tip, names)
        self._nms_method.chosen.connect(lambda index: self.workspace.change(nms=methods[index]))
        return self._nms_method

    def add_input_controls(self) -> None:
        """The input size, where it can change, and the tiles."""
        workspace = self.workspace
        if size := self.model.input_parameter:
            slider = Slider(size.title, size.tip, size.low, size.high, self.model.input_size, 0, limits=(32, 4096))
            self._input_size = self.add_slider(slider)
            slider.moved.connect(lambda size: workspace.set_input_size(int(size)))
        sides = [None, *sorted({*_TILES, self.model.tile or _TILES[0]})]
        names = [f"{side} px" if side else "Off" for side in sides]
        tiles = self.add_menu(TILE.title, TILE.tip, names, sides.index(self.model.tile))
        tiles.chosen.connect(lambda index: workspace.set_tile(sides[index]))

    def add_slider(self, slider: Slider) -> Slider:
        slider.moved.connect(self.touched)
        self.controls.append(slider)
        return slider

    def add_choice(self, name: str, tip: str, options: Sequence[str], index: int = 0) -> Choice:
        choice = Choice(name, tip, options, index)
        choice.chosen.connect(self.touched)
        self.controls.append(choice)
        return choice

    def add_menu(self, name: str, tip: str, options: Sequence[str], index: int = 0) -> Menu:
        menu = Menu(name, tip, options, index)
        menu.chosen.connect(self.touched)
        self.controls.append(menu)
        return menu

    def add_switch(
        self, text: str, tip: str, checked: bool = False, toggled: Callable[[bool], object] | None = None
    ) -> QCheckBox:
        box = switch(text, tip, checked, toggled or (lambda _: self.touched.emit()))
        self.controls.append(box)
        return box

    def draw_objects(self, sketch: Sketch, named: bool = False) -> None:
        if objects := self.workspace.objects:
            sketch.boxes(objects.boxes, theme.TRUTH, 1.5)
            for row in sketch.rows_to_tag(objects.boxes) if named else ():
                sketch.label(objects.boxes[row], objects.names[row], theme.TRUTH)
