"""The first launch's two doors: learn, or debug."""

from collections.abc import Callable
from functools import partial

from detviz.ui.shell.teacher import Host, Teacher
from detviz.workspace.lessons.words import phrase


def offer_doors(host: Host, teacher: Teacher) -> None:
    say = partial(phrase, language=teacher.language)

    def enter(go_on: Callable[[], object] = lambda: None) -> None:
        host.preferences.tour_seen = True
        go_on()

    def debug() -> None:
        folder = say("open_folder"), "Ctrl+Shift+O", host.intake.ask_for_folder
        checkpoint = say("open_checkpoint"), "Ctrl+K", host.model_button.ask_for_checkpoint
        host.banner.offer(say("debugging"), folder, checkpoint)

    host.banner.offer(
        say("welcome"),
        (say("learn"), say("learn_tip"), partial(enter, teacher.show_list)),
        (say("debug"), say("debug_tip"), partial(enter, debug)),
        dismissed=enter,
    )
