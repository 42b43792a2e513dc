"""The one table of actions behind the menus, the keys and the sheet of shortcuts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu

from detviz.ui.pages.index import PLACES
from detviz.ui.shell.help import show_glossary, show_page, show_shortcuts
from detviz.ui.shell.label_menu import label_actions
from detviz.ui.shell.panels import PANELS, TEXT_SCALES
from detviz.ui.shell.slide import PARTS
from detviz.ui.shell.window import Window
from detviz.ui.widgets.action import Action, Submenu
from detviz.ui.widgets.layout import literal


def menus_of(window: Window) -> dict[str, Sequence[Action | Submenu | None]]:
    """None is a separator."""
    workspace, intake, explorer, exporter = window.workspace, window.intake, window.explorer, window.exporter
    models, preferences, presenter, panels = window.model_button, window.preferences, window.presenter, window.panels
    keeper, teacher = window.keeper, window.teacher

    def recent() -> list[Action]:
        return [Action(literal(name), "", partial(intake.open_paths, [Path(name)])) for name in preferences.recent]

    def export_report() -> None:
        from detviz.ui.pages.advice.page import AdvicePage

        if window.place != "advice":
            window.toggle_place("advice")
        if isinstance(page := window.page_of("advice"), AdvicePage) and workspace.metrics:
            page.ask_for_report()

    def appearances() -> list[Action]:
        return [
            Action(name.capitalize(), "", partial(window.set_theme, name), partial(name.__eq__, preferences.theme))
            for name in ("system", "light", "dark")
        ]

    def slide_parts() -> list[Action]:
        return [
            Action(title, "", partial(presenter.toggle_part, part), partial(bool, part not in presenter.left_off))
            for part, title in PARTS.items()
        ]

    def text_sizes() -> list[Action]:
        return [
            Action(
                f"{scale:.0%}", "", partial(panels.set_text_scale, scale), partial(scale.__eq__, preferences.text_scale)
            )
            for scale in TEXT_SCALES
        ]

    return {
        "&File": [
            Action("Open…", "Ctrl+O", intake.ask_for_files),
            Action("Open folder…", "Ctrl+Shift+O", intake.ask_for_folder),
            Submenu("Open recent", recent),
            Action("Open the samples", "", intake.open_samples),
            Action("Paste photo", "Ctrl+V", intake.paste),
            None,
            Action("Save workspace…", "Ctrl+Alt+S", keeper.ask_to_save),
            Action("Add a bookmark…", "Ctrl+B", keeper.ask_for_bookmark),
            Submenu("Bookmarks", partial(keeper.actions, keeper.visit)),
            Submenu("Remove a bookmark", partial(keeper.actions, keeper.remove)),
            None,
            Action("Export the view…", "Ctrl+E", exporter.ask_for_picture),
            Action("Copy the view", "Ctrl+Shift+C", exporter.copy_picture),
            Action("Export the player as an animation…", "Ctrl+Shift+E", exporter.ask_for_animation),
            Submenu("Show on slides and figures", slide_parts),
            Action("Export the detections…", "Ctrl+D", exporter.ask_for_detections),
            Action("Export the report…", "", export_report),
            None,
            Action("Close photo", "Ctrl+W", window.close_photo),
            Action("Close all photos", "Ctrl+Shift+W", window.close_all),
            None,
            Action("Quit", "Ctrl+Q", window.close),
        ],
        "&Labels": label_actions(window),
        "&Model": [
            Action("Choose a detector…", "M", models.showMenu),
            Action("Open a checkpoint…", "Ctrl+K", models.ask_for_checkpoint),
            Action("Assumptions…", "Ctrl+I", models.show_assumptions),
            Action(
                "Compute in bfloat16",
                "",
                lambda: workspace.set_precision("float32" if workspace.precision == "bfloat16" else "bfloat16"),
                lambda: workspace.precision == "bfloat16",
            ),
            None,
            Action("Stop", "Esc", window.stop),
            Action("Run again", "F5", window.run_again),
            None,
            Action("Raise confidence", "]", partial(window.thresholds.confidence.nudge, 1)),
            Action("Lower confidence", "[", partial(window.thresholds.confidence.nudge, -1)),
            Action("Raise NMS IoU", "}", partial(window.thresholds.nms_iou.nudge, 1)),
            Action("Lower NMS IoU", "{", partial(window.thresholds.nms_iou.nudge, -1)),
            Action("Reset all thresholds", "Ctrl+R", workspace.reset),
            Action("Copy the thresholds as code", "Ctrl+T", exporter.copy_keywords),
        ],
        "&View": [
            Action("Next stage", "Right", partial(window.step_stage, 1)),
            Action("Previous stage", "Left", partial(window.step_stage, -1)),
            Action("Next tab", "Ctrl+Tab", lambda: window.page.step_tab(1)),
            Action("Previous tab", "Ctrl+Shift+Tab", lambda: window.page.step_tab(-1)),
            Action("Next photo", "PgDown", partial(teacher.page_key, 1)),
            Action("Previous photo", "PgUp", partial(teacher.page_key, -1)),
            None,
            *(Action(place.title, place.key, partial(window.toggle_place, name)) for name, place in PLACES.items()),
            None,
            Action("Zoom in", "Ctrl+=", lambda: window.page.zoom(1.5)),
            Action("Zoom out", "Ctrl+-", lambda: window.page.zoom(1 / 1.5)),
            Action("Zoom to the selection", "Z", explorer.zoom_to_selection),
            Action("Fit the photo", "F", lambda: window.page.fit()),
            None,
            Action("What if…", "W", window.what_if.toggle),
            Action("Present", "F11", lambda: window.present(not presenter.is_on)),
            Action(
                "Textbook form", "T", lambda: workspace.set_textbook(not workspace.textbook), lambda: workspace.textbook
            ),
            None,
            *(
                Action(panel.title, panel.key, partial(panels.toggle, name), partial(panels.is_shown, name))
                for name, panel in PANELS.items()
            ),
            Action("Only the figure", "Ctrl+0", panels.toggle_all),
            Submenu("Text size", text_sizes),
            Submenu("Appearance", appearances),
        ],
        "L&earn": [
            Action("Lessons", "Ctrl+L", teacher.show_list),
            Action("Glossary", "Ctrl+G", lambda: show_glossary(window, teacher.language)),
            Action("In Korean", "", teacher.switch_language, lambda: teacher.language == "ko"),
        ],
        "&Help": [
            Action("About this view", "F1", window.show_help),
            Action("Manual", "", partial(show_page, window, "window")),
            Action("Shortcuts", "Ctrl+/", lambda: show_shortcuts(window, window.commands.values())),
        ],
    }


def build_window(device: str | None = None, remember: bool = True) -> Window:
    """A window with its menus and keys."""
    window = Window(device, remember)
    for title, entries in menus_of(window).items():
        menu = window.menuBar().addMenu(title)
        for entry in entries:
            if entry is None:
                menu.addSeparator()
            elif isinstance(entry, Submenu):
                submenu = menu.addMenu(entry.text)
                submenu.aboutToShow.connect(partial(_refill, submenu, entry))
            else:
                action = window.commands[entry.text] = _add(menu, entry)
                window.addAction(action)  # its key still works when Present hides the menus
                if entry.checked:
                    menu.aboutToShow.connect(lambda action=action, checked=entry.checked: action.setChecked(checked()))
    for place in range(10):
        QShortcut(QKeySequence(str(place)), window).activated.connect(partial(window.show_stage_at, place))
    return window


def _add(menu: QMenu, entry: Action) -> QAction:
    action = menu.addAction(entry.text)
    action.setShortcut(QKeySequence(entry.keys))
    action.setCheckable(entry.checked is not None)
    action.setChecked(entry.checked is not None and entry.checked())
    action.triggered.connect(lambda: entry.run())
    return action


def _refill(menu: QMenu, submenu: Submenu) -> None:
    menu.clear()
    for entry in submenu.actions():
        _add(menu, entry)
    if menu.isEmpty():
        menu.addAction("Nothing yet").setEnabled(False)
