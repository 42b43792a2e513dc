"""A head that needs NMS beside one that does not, on the same photo."""

import numpy as np

from detviz.detectors.capabilities import HasTwoHeads
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.detections import Detections
from detviz.pipeline.trace import Replay, Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.points.description import point_title
from detviz.ui.stages.points.drawing import place_of
from detviz.ui.stages.points.mode import PointMode
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.plots import Tile, Tiles
from detviz.ui.widgets.prose import Markup, heading, inked, join, note, paragraph, strong, table
from detviz.ui.widgets.sketch import Sketch

_INKS = (theme.CANDIDATE, theme.POSITIVE)


def _replay_both(detector: HasTwoHeads, trace: Trace, _progress: object) -> dict[str, Replay]:
    """Each at its own settings."""
    return {name: each.replay() for name, each in detector.both_heads(trace).items()}


def _dense(replay: Replay) -> DenseOutput:
    assert replay.trace.dense is not None
    return replay.trace.dense


class HeadsMode(PointMode):
    name, tip = "Heads", "what each of the two heads makes of the photo"

    def __init__(self, view: StageView) -> None:
        super().__init__(view)
        self.replays: dict[str, Replay] = {}
        self._running = view.derive(view.workspace.network, _replay_both)
        self.tiles, self._title = Tiles(), live_label("heading")
        self.panel = column(self._title, (self.tiles, 1))

    @property
    def bold(self) -> np.ndarray:
        return np.concatenate(
            [super().bold, *(self._confident(each.nms.candidates).sources for each in self.replays.values())]
        )

    def ask(self) -> None:
        view = self.view
        replays = self._running.ask(view.detector, view.trace, subject=view.trace) or {}
        self.replays = {name: view.replay if each.trace is view.trace else each for name, each in replays.items()}

    def _confident(self, found: Detections) -> Detections:
        return found[: found.reaching(self.view.workspace.confidence)]

    def refresh(self, point: int, level: int) -> None:
        grid, tiles = self.view.grid, []
        self._title.setText(f"Each head's best class score on {grid.levels[level].name}")
        for (name, replay), ink in zip(self.replays.items(), _INKS, strict=False):
            scores = _dense(replay).class_scores(grid.as_map(_dense(replay).best_keys, level)[..., 0])
            tiles.append(Tile(heat_image(scores, 0, 1), f"{name.capitalize()}\nup to {scores.max():.2f}", ink))
        self.tiles.show_tiles(tiles)

    def draw(self, sketch: Sketch, point: int, level: int) -> None:
        dense = self.view.dense
        for (name, replay), ink, width in zip(self.replays.items(), _INKS, (1, 2), strict=False):
            found = self._confident(replay.nms.candidates)
            sketch.boxes(found.boxes, ink.named(name), width, 0.5 * width)
            sketch.dots(place_of(dense, found.sources), ink.named(name), 2 + 2.5 * width)
        sketch.dots(place_of(dense, point), theme.SELECTED.named("this point"), 8)

    def describe(self, point: int, prediction: Markup) -> Markup:
        if not self.replays:
            return paragraph(self._running.problem or "Running the other head…")
        view, replays = self.view, self.replays.values()
        names = ["", *(inked(ink, name) for ink, name in zip(_INKS, self.replays, strict=True))]
        before, after = (
            [strong(f"{len(self._confident(found)):,}") for found in pair]
            for pair in ([each.nms.candidates for each in replays], [each.detections for each in replays])
        )
        best = [(int(scores.argmax()), scores.max()) for scores in (each.scores(point) for each in replays)]
        in_use = next(name for name, each in self.replays.items() if each is view.replay)
        return join(
            heading(f"Boxes from {view.workspace.confidence:.2f} up"),
            table([names, ["From the head", *before], ["After any NMS", *after]]),
            point_title(view.dense, point),
            table(
                (name, f"{view.model.class_names[label]} {score:.3f}")
                for name, (label, score) in zip(names[1:], best, strict=True)
            ),
            note(
                "One head is trained on several points for each object, so NMS must thin them out. The other is "
                f"trained on one, and needs none. All other views show the {in_use} head: Model › Assumptions switches."
            ),
        )
