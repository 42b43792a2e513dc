"""Taking things out of the window: pictures, animations, detections and thresholds."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QMainWindow

from detviz.datasets.notes import listed
from detviz.datasets.outputs import Output, check_output, write_output
from detviz.detectors.model_files import model_files
from detviz.errors import InputError
from detviz.ui import theme
from detviz.ui.shell.model_menu import ModelButton
from detviz.ui.shell.presenter import Presenter
from detviz.ui.shell.svg import svg_of
from detviz.ui.widgets.pictures import marked_picture
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.save_dialog import ask_where_to_save
from detviz.workspace.exports import export_detections, is_exporting, settings_code
from detviz.workspace.workspace import Workspace

MOST_FRAMES = 80
FIGURE_WIDTH, ANIMATION_WIDTH = 2560, 1280
_FRAME_MS, _LAST_FRAME_MS = 1200, 3000  # long enough to read what has changed in a caption


def _frame(picture: QImage) -> Image.Image:
    image = picture.convertToFormat(QImage.Format.Format_RGB888)
    return Image.frombytes(
        "RGB", (image.width(), image.height()), bytes(image.constBits()), "raw", "RGB", image.bytesPerLine()
    )


def _indexed(frame: Image.Image, inks: list[int]) -> Image.Image:
    """A GIF has 256 colours, and the photo would take those of the thin lines and the words. `inks` is R, G, B, R…"""
    photos = frame.reduce(4).quantize(256 - len(inks) // 3).getpalette() or []
    palette = Image.new("P", (1, 1))
    palette.putpalette(inks + photos)
    return frame.quantize(palette=palette, dither=Image.Dither.NONE)


def _inks() -> list[int]:
    inks = [each for each in vars(theme).values() if isinstance(each, theme.Ink)]
    names = {*theme.colours(), *(colour.name() for ink in inks for colour in (ink.tint(), ink.on_panel()))}
    return [part for name in sorted(names) for part in ImageColor.getrgb(name)]


def _write_animation(pictures: list[Image.Image], inks: list[int], out: Path) -> None:
    frames = [_indexed(picture, inks) for picture in pictures]
    content, durations = io.BytesIO(), [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    marker = Output.ANIMATION.marker
    frames[0].save(content, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0, comment=marker)
    write_output(out, Output.ANIMATION, content.getvalue())


class Exporter(QObject):
    def __init__(
        self,
        window: QMainWindow,
        workspace: Workspace,
        models: ModelButton,
        presenter: Presenter,
        show_slide: Callable[[bool], object],
        is_drawn: Callable[[], bool],
    ) -> None:
        """`show_slide` puts the slide in the window or takes it out. `is_drawn` tells whether it is up to date."""
        super().__init__(window)
        self.window, self.workspace = window, workspace
        self._models, self._presenter, self._show_slide, self._is_drawn = models, presenter, show_slide, is_drawn
        self._unfinished = ""
        self._under_way: set[Path] = set()
        self.recording = QTimer(self, interval=15)
        self.recording.timeout.connect(lambda: self._record())
        self._record: Callable[[], None]

    def ask_for_picture(self) -> None:
        kinds = {"PNG picture": "png", "SVG drawing": "svg"}
        self._ask(Output.VIEW, "Export the view", kinds, self._picture_name(), self.save_picture)

    def ask_for_animation(self) -> None:
        if self._player():
            title = "Export the player as an animation"
            self._ask(Output.ANIMATION, title, {"Animated GIF": "gif"}, self._picture_name(), self.save_animation)

    def ask_for_detections(self) -> None:
        kinds = {"COCO JSON": "json"}
        self._ask(Output.DETECTIONS, "Export the detections", kinds, Path("detections"), self.save_detections)

    def open_files(self) -> Iterator[Path]:
        """What the window is showing, which no export may replace."""
        dataset, model = self.workspace.dataset, self._models.model
        yield from (entry.path for entry in dataset.photos if entry.path)
        yield from (table.source for table in (dataset.labels, dataset.results) if table is not None and table.source)
        yield from model_files(model)

    def copy_picture(self) -> None:
        with self._presenter.showing() as slide:
            QGuiApplication.clipboard().setImage(slide.picture(FIGURE_WIDTH))
        self.window.statusBar().showMessage("Copied the view", 2500)

    def copy_keywords(self) -> None:
        try:
            QGuiApplication.clipboard().setText(keywords := settings_code(self.workspace))
            self.window.statusBar().showMessage(f"Copied: {keywords}", 8000)
        except InputError as error:
            self.workspace.notify(str(error))

    def save_detections(self, out: Path) -> None:
        self._under_way.add(out)
        export_detections(self.workspace, out, partial(self._wrote, out))

    def holds_up_quitting(self) -> bool:
        """Once for each export of detections that is still running, with a notice: it may take too long to wait for."""
        unfinished = [out.name for out in self._under_way if is_exporting(self.workspace, out)]
        self._under_way.clear()
        if unfinished:
            self.workspace.notify(f"Still writing {listed(unfinished)}. Close the window again to quit without it.")
        return bool(unfinished)

    def save_picture(self, out: Path) -> None:
        with self._presenter.showing() as slide:
            if out.suffix.lower() == ".svg":
                with slide.as_figure():
                    content = svg_of(slide)
            else:
                content = partial(marked_picture, slide.picture(FIGURE_WIDTH), Output.VIEW.marker)
        self._write(out, lambda: write_output(out, Output.VIEW, content()))

    def save_animation(self, out: Path) -> None:
        """Play the slide's player from its start, in at most MOST_FRAMES even strides. The window shows it too."""
        if (player := self._player()) is None:
            return
        resting, frames, was_presenting = player.step, list[Image.Image](), self._presenter.is_on
        steps = np.unique(np.linspace(0, player.last, MOST_FRAMES).round().astype(int)).tolist()

        def record() -> None:
            if player not in self._players():
                self.stop_recording()
            elif self._is_drawn():
                frames.append(_frame(self._presenter.slide.picture(ANIMATION_WIDTH)))
                player.go(steps[len(frames)] if len(frames) < len(steps) else resting)
                if len(frames) == len(steps):
                    self.recording.stop()
                    self._write(out, partial(_write_animation, frames, _inks(), out))
            if not self.recording.isActive():
                self._show_slide(was_presenting)

        self._record, self._unfinished = record, out.name
        self._show_slide(True)
        player.go(0)
        self.recording.start()

    def stop_recording(self) -> None:
        if self.recording.isActive():
            self.recording.stop()
            self.workspace.notify(f"{self._unfinished} was not written: the player went away during the recording.")

    def _ask(self, output: Output, title: str, kinds: dict[str, str], name: Path, save: Callable[[Path], None]) -> None:
        ask_where_to_save(
            self.window, title, kinds, name, save, lambda out: check_output(out, output, self.open_files())
        )

    def _players(self) -> list[Player]:
        with self._presenter.showing() as slide:
            return [player for player in slide.findChildren(Player) if player.isVisible()]

    def _player(self) -> Player | None:
        if not (players := self._players()):
            self.workspace.notify(
                "An animation needs a player in view: open the NMS stage, or the dataset's curve step by step."
            )
        return players[0] if players else None

    def _wrote(self, out: Path, _: object = None) -> None:
        self.window.statusBar().showMessage(f"Wrote {out}", 4000)

    def _write(self, out: Path, write: Callable[[], None]) -> None:
        self.workspace.files.write(
            out,
            write,
            partial(self._wrote, out),
            f"Writing {out.name}",
        )

    def _picture_name(self) -> Path:
        current = self.workspace.current
        # A dot in the name would pass for a suffix, and the dialog would add none.
        return Path(f"{Path(current.name).stem.replace('.', '-')}-detviz" if current else "detviz")
