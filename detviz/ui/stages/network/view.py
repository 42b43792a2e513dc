"""The whole detector, with this photo's tensors in it."""

from collections.abc import Hashable, Sequence

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget

from detviz.datasets.notes import listed
from detviz.detectors import catalogue
from detviz.detectors.capabilities import HasWeights
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Trace
from detviz.ui.stages.base import StageView
from detviz.ui.stages.network import tensors
from detviz.ui.stages.network.cards import Card, Lap, milliseconds
from detviz.ui.stages.network.diagram import Drawing, NetworkDiagram
from detviz.ui.stages.network.roles import Node, Role, difference, nodes_of
from detviz.ui.stages.network.tensors import BlockOutput, Tensors
from detviz.ui.widgets.controls import Choice
from detviz.ui.widgets.pictures import rgb_image
from detviz.ui.widgets.prose import Markup, heading, join, link, note, paragraph, short_count, strong, table
from detviz.workspace.open_dataset import Photo
from detviz.workspace.workspace import Workspace

_PHOTO_WIDTH = 480
_MOST_FOLLOWED = 30


class NetworkView(StageView):
    needs_trace = False
    about = (
        "The whole detector, with what each block really gave on this photo. "
        "Yellow follows the selected box from the pixels to the end, or to where it is dropped."
    )
    hint = "Click a block to enter it · choose another detector (M) to see what changes"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.figure = self.diagram = NetworkDiagram()
        self.shows = "figure"
        self.diagram.opened.connect(self.stage_wanted)
        self.diagram.hovered_changed.connect(self.touched)
        self.followed = self.add_menu("Follow", "The box whose way through the network is lit", [])
        self.followed.chosen.connect(self._follow_box)
        titles, title = [entry.title for entry in catalogue.BUNDLED.values()], workspace.model and workspace.model.title
        self.detectors = Choice("", "The bundled detectors", titles, titles.index(title) if title in titles else -1)
        self.detectors.label.hide()
        self.detectors.chosen.connect(self._choose_detector)
        self.outputs: list[BlockOutput] = []
        self._made: dict[str, tuple[Hashable, BlockOutput]] = {}
        self._boxes: list[tuple[int, int]] = []
        self._backbone = self.derive(workspace.network, tensors.backbone_maps)
        self._crop = self.derive(workspace.network, tensors.crop_and_features)
        detector = workspace.runner and workspace.runner.detector
        self.weights: dict[str, int] = detector.count_weights() if isinstance(detector, HasWeights) else {}

    def inherit(self, earlier: StageView) -> None:
        assert isinstance(earlier, NetworkView)
        self.diagram.drawing = earlier.diagram.drawing

    def key_controls(self) -> Sequence[QWidget | str]:
        return [self.detectors, self.followed]

    def refresh(self) -> None:
        replay, photo = self.workspace.replay, self.workspace.photo
        if replay is None or photo is None:
            self.outputs = []
            self.diagram.show_drawing(None)
            return
        nodes, (source, label) = nodes_of(replay), (self.selection.source, self.selection.label)
        is_scored = source is not None and self.trace.head.is_scored(source)
        known = self._tensors(self.trace, photo, source, label, is_scored, replay.settings.use_centerness)
        self.outputs = [self._output(node, nodes, known) for node in nodes]
        timings, reached = self.trace.timings, self._reached(nodes)
        sharing = {lap: [node.block for node in nodes if node.block.lap == lap] for lap in timings}
        cards = []
        for place, ((block, *_), output) in enumerate(zip(nodes, self.outputs, strict=True)):
            weights = short_count(count) if (count := self.weights.get(block.name)) else ""
            time = milliseconds(timings[block.lap]) if block.lap and sharing.get(block.lap) == [block] else ""
            cards.append(Card(block.name, output.thumbnail, output.shape, weights, time, place < reached))
        laps = tuple(
            Lap(lap, " + ".join(block.name for block in blocks), timings[lap], any(b.per_region for b in blocks))
            for lap, blocks in sharing.items()
        )
        regions = len(replay.proposals.kept) if replay.proposals else 0
        self.diagram.show_drawing(Drawing(self.model.title, nodes, cards, laps, regions))
        self._list_boxes()

    def _output(self, node: Node, nodes: list[Node], known: Tensors) -> BlockOutput:
        """Made anew only when what it shows has changed, so that a drag redraws one card or two."""
        replay, trace, photo = self.replay, known.trace, self.workspace.photo
        assert photo is not None
        key: Hashable
        others: tuple[tensors.Map, ...] | None
        match node.role:
            case Role.INPUT if trace.tiling:
                key, make = None, lambda: known.tiles(node)
            case Role.HEAD if trace.listed:
                key, make = replay.nms.candidates, lambda: known.candidates(node, replay)
            case Role.PHOTO | Role.INPUT:
                key, make = None, lambda: known.input(node)
            case Role.CUT | Role.BACKBONE if trace.warping and node.block.per_region:
                found = (
                    None if known.source is None else self._crop.ask(trace, known.source, subject=(trace, known.source))
                )
                key, make = found is None, lambda: known.warped(node, found)
            case Role.BACKBONE | Role.NECK:
                levels, others = tensors.levels_of(node, nodes, trace), ()
                if not levels and node.role is Role.BACKBONE:
                    others = self._backbone.ask(self.detector, trace, photo, subject=trace)
                    others = () if self._backbone.problem else others
                key, make = others is None, lambda: known.maps(levels, others)
            case Role.PROPOSALS:
                key, make = replay.proposals, lambda: known.proposals(node, replay)
            case Role.NMS:
                key, make = replay.nms, lambda: known.nms(node, replay)
            case Role.DETECTIONS:
                confidence = self.workspace.confidence
                key, make = (
                    (replay.nms, replay.detections.reaching(confidence)),
                    lambda: known.detections(node, replay, confidence),
                )
            case _:
                ways = {
                    Role.PRIORS: known.priors,
                    Role.QUERIES: known.queries,
                    Role.PROMPT: known.prompt,
                    Role.CUT: known.pooled,
                }
                key, make = None, lambda: ways.get(node.role, known.head)(node)
        name = node.block.name
        if name not in self._made or self._made[name][0] != (known, key):
            self._made[name] = (known, key), make()
        return self._made[name][1]

    @remember_last
    def _tensors(
        self, trace: Trace, photo: Photo, source: int | None, label: int | None, is_scored: bool, *_: object
    ) -> Tensors:
        scores = self.replay.scores(source) if is_scored and source is not None else None
        return Tensors(trace, self._image(photo), source, label, scores)

    @remember_last
    def _image(self, photo: Photo) -> QImage:
        large_enough = [pixels for pixels in photo.previews if pixels.shape[1] >= _PHOTO_WIDTH]
        return rgb_image(large_enough[-1] if large_enough else photo.previews[0])

    def _ending(self) -> tuple[str, Fate] | None:
        """The stage at which the selected box is dropped, or else the last, and its fate there."""
        source, label = self.selection.source, self.selection.label
        if source is None or label is None:
            return None
        try:
            step, fate = self.replay.last_step(source, label)
        except LookupError:  # the head has yet to score it
            return None
        return step.info.stage, fate

    def _reached(self, nodes: list[Node]) -> int:
        """How many of the blocks the selected box gets to."""
        if (ending := self._ending()) is None:
            return 0
        return max((place + 1 for place, node in enumerate(nodes) if node.block.stage == ending[0]), default=len(nodes))

    def _list_boxes(self) -> None:
        found, chosen, names = (
            self.replay.detections,
            (self.selection.source, self.selection.label),
            self.model.class_names,
        )
        count = min(max(found.reaching(self.workspace.confidence), 1), len(found), _MOST_FOLLOWED)
        self._boxes = list(zip(found.sources[:count].tolist(), found.labels[:count].tolist(), strict=True))
        texts = [f"{names[label]} {score:.2f}" for (_, label), score in zip(self._boxes, found.scores, strict=False)]
        combo = self.followed.combo
        if texts != [combo.itemText(row) for row in range(combo.count())]:
            combo.clear()
            combo.addItems(texts)
        combo.setPlaceholderText("the selected box" if chosen[0] is not None else "no box")
        combo.setCurrentIndex(self._boxes.index(chosen) if chosen in self._boxes else -1)

    def _follow_box(self, row: int) -> None:
        self.workspace.select_source(*self._boxes[row])

    def _choose_detector(self, index: int) -> None:
        self.model_wanted.emit(list(catalogue.BUNDLED)[index])

    def _news(self) -> str:
        before, now = self.diagram.before, self.diagram.drawing
        changes = difference(before.nodes, now.nodes) if before and now and self.outputs else ""
        return f"From {before.title} to {now.title}. {changes}" if before and now and changes else ""

    def _hovered(self) -> tuple[Node, BlockOutput] | None:
        drawing, node = self.diagram.drawing, self.diagram.hovered
        return (
            (node, self.outputs[drawing.nodes.index(node)])
            if drawing and self.outputs and node in drawing.nodes
            else None
        )

    def caption(self) -> str:
        if hovered := self._hovered():
            return f"{hovered[0].block.name} gives {hovered[1].shape}. {hovered[1].picture}"
        return self._news() or self.about

    def describe(self) -> Markup:
        if not self.outputs or (drawing := self.diagram.drawing) is None:
            return note("Waiting for the detector…")
        if hovered := self._hovered():
            return self._describe_block(*hovered, drawing)
        weights = [
            (link(node.block.stage, card.title), card.weights)
            for node, card in zip(drawing.nodes, drawing.cards, strict=True)
            if card.weights
        ]
        times = [(lap.title, milliseconds(lap.seconds)) for lap in drawing.laps]
        ending = self._ending()
        is_dropped = ending is not None and ending[1].outcome is not Outcome.KEPT
        return join(
            paragraph(self._news()) if self._news() else "",
            paragraph(strong("The selected box is "), ending[1]) if ending and is_dropped else "",
            join(heading(f"Weights: {short_count(sum(self.weights.values()))}"), table(weights)) if weights else "",
            heading(f"Time on this photo: {milliseconds(sum(self.trace.timings.values()))}"),
            table(times),
        )

    def _describe_block(self, node: Node, output: BlockOutput, drawing: Drawing) -> Markup:
        block = node.block
        rows = [("Reads", listed(node.inputs) if node.inputs else "the photo"), ("Gives", output.shape)]
        runs = "once a tile, and once on the whole photo" if block.lap == "tiles" else "once an image"
        rows.append(("Runs", f"once a region, so {drawing.regions:,} times" if block.per_region else runs))
        if self.weights:
            rows.append(
                ("Weights", f"{count:,}" if (count := self.weights.get(block.name)) else "none: it learns nothing")
            )
        if block.lap and block.lap in self.trace.timings:
            others = [each.block.name for each in drawing.nodes if each.block.lap == block.lap and each != node]
            time = milliseconds(self.trace.timings[block.lap])
            rows.append(("Time", f"{time}, together with {listed(others)}" if others else time))
        if block.losses:
            rows.append(("Losses", ", ".join(block.losses)))
        return join(heading(block.name), table(rows), note(output.picture))
