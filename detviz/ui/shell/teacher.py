"""Plays a lesson: it sets the window's own views, and keeps the words true of what they show."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QWidget

from detviz.detectors import catalogue
from detviz.errors import InputError
from detviz.ui.lessons.figures import BoxesPage, Place, ToyPage
from detviz.ui.lessons.glossary import Tips, plain
from detviz.ui.lessons.language import chosen_language
from detviz.ui.lessons.panel import LessonPanel
from detviz.ui.lessons.toys.index import TOYS, check_toys
from detviz.ui.pages.base import Page
from detviz.ui.shell import navigator
from detviz.ui.shell.filmstrip import Filmstrip
from detviz.ui.shell.intake import Intake
from detviz.ui.shell.panels import Panels
from detviz.ui.shell.presenter import Presenter
from detviz.ui.widgets.banner import Banner
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.layout import configured, plain_label
from detviz.ui.widgets.named_controls import operate
from detviz.ui.widgets.textbook_switch import TextbookSwitch
from detviz.ui.widgets.thresholds import Thresholds
from detviz.workspace.lessons.facts import Facts
from detviz.workspace.lessons.filling import Lacking
from detviz.workspace.lessons.lesson import TOY, YOURS, Lesson, Step, course, read_lesson
from detviz.workspace.lessons.telling import Posed, Told, tell
from detviz.workspace.lessons.words import LANGUAGES, Language, phrase, said, stage_summaries
from detviz.workspace.preferences import Preferences
from detviz.workspace.tuning import Tuning
from detviz.workspace.views.state import why_absent
from detviz.workspace.views.view import View

_NO_FONT = (
    "No font with Korean letters is installed. Install Noto Sans KR or NanumGothic, and start detviz again. "
    "On Debian or Ubuntu: sudo apt install fonts-nanum"
)
_SHOWN_UNASKED = -1


class Host(navigator.Host, Protocol):
    """The window."""

    navigator: navigator.Navigator
    preferences: Preferences
    intake: Intake
    filmstrip: Filmstrip
    thresholds: Thresholds
    presenter: Presenter
    panels: Panels
    banner: Banner
    wanted_stage: str

    def add_page(self, name: str, page: Page) -> Page: ...

    def fail(self, message: str) -> None: ...


class Teacher:
    def __init__(self, host: Host, panel: LessonPanel) -> None:
        self._host, self._workspace, self.panel = host, host.workspace, panel
        self.facts = Facts(host.workspace)
        self.lesson: Lesson | None = None
        self.number = 0
        """Of the step, from 0."""
        self.is_exploring = False
        self.figure: Page | None = None
        """The lesson's own, in place of the window's page."""
        self.told: Told | None = None
        self.problems: list[str] = []
        """What the step's view names and the window lacks."""
        self._answer: tuple[int, dict[Language, Posed]] | None = None
        """The choice, and the question as it stood then in each language: showing why may change the numbers."""
        self._has_detector = True
        self._own_model: Any = None
        self._before = View()
        self._photo: Hashable = None
        self._where: tuple[object, ...] = ()
        self._tips = Tips(panel)
        self._form = TextbookSwitch(host.workspace)
        self._premises = configured(plain_label(role="prose", wrap=True), alignment=Qt.AlignmentFlag.AlignTop)
        for prose in (host.explorer.about, host.explorer.inspector):
            self._tips.watch(prose)
        panel.lesson_wanted.connect(lambda name: self.start(course()[name]) if name else self.show_list())
        panel.track.picked.connect(self.go)
        panel.options.chosen.connect(self.answer)
        for button, act in (
            (panel.back, partial(self.turn, -1)),
            (panel.onward, partial(self.turn, 1)),
            (panel.explore, self.explore),
            (panel.photo, self._next_photo),
            (panel.translate, self.switch_language),
            (panel.fetch, self._fetch),
            (panel.leave, self.close),
        ):
            button.clicked.connect(lambda _=False, act=act: act())
        host.model_button.loaded.connect(self._take_detector)
        self.set_language(host.preferences.language)

    @property
    def language(self) -> Language:
        return self.panel.language

    @property
    def step(self) -> Step:
        assert self.lesson is not None
        return self.lesson.steps[self.number]

    @property
    def is_teaching(self) -> bool:
        return self.lesson is not None and not self.is_exploring

    @cached_property
    def toys(self) -> ToyPage:
        self._host.add_page("toy", page := ToyPage(self._workspace))
        return page

    @cached_property
    def _boxes(self) -> BoxesPage:
        self._host.add_page("boxes", page := BoxesPage(self._workspace))
        return page

    def set_language(self, wanted: str | None) -> None:
        self._tips.language = language = chosen_language(wanted)
        self.panel.set_language(language)
        self._host.explorer.set_summaries(stage_summaries(language))
        if language == "ko" and not QFontDatabase.families(QFontDatabase.WritingSystem.Korean):
            self._workspace.notify(_NO_FONT)

    def switch_language(self) -> None:
        self._host.preferences.language = "en" if self.language == "ko" else "ko"
        self.set_language(self._host.preferences.language)

    # Coming and going

    def open(self, path: Path) -> None:
        try:
            self.start(read_lesson(path))
        except InputError as error:
            self._host.fail(str(error))

    def show_list(self) -> None:
        self.close()
        self._show_panel(True)

    def start(self, lesson: Lesson, number: int | None = None, own_model: Any = None) -> None:
        """Without a step, where the user left off. `own_model` is a detector that they have named and is to come."""
        host, workspace = self._host, self._workspace
        if lesson.name not in course():
            check_toys(lesson)
        if self.lesson is None:
            self._own_model = own_model or host.model_button.model
            self._before = View(shows_file=workspace.shows_file, tuning=workspace.tuning, textbook=workspace.textbook)
        if not (workspace.dataset.photos or workspace.files.has("open") or lesson.view.data):
            host.intake.open_samples()
        self.lesson = lesson
        self._notice_object()
        resumed = min(host.preferences.lesson_steps.get(lesson.name, 1), len(lesson.steps)) - 1
        self.number = max(0, resumed) if number is None else number
        self._answer = None
        self._show(lesson.view)

    def close(self) -> None:
        """The user's own detector and settings come back."""
        host = self._host
        self._show_panel(False)
        if self.lesson is None:
            return
        if self.is_exploring:
            host.banner.hide()
        self.lesson, self.figure, self.is_exploring, host.presenter.adapt = None, None, False, None
        self._load_own()
        host.navigator.go(msgspec.structs.replace(self._before, place="detections"), lambda _: None)

    def put_away(self) -> None:
        """On quitting, so that a step's settings are not remembered as the user's."""
        if self.is_teaching:
            is_own = self._host.model_button.model == self._own_model
            self._workspace.tune(self._before.tuning if is_own and self._before.tuning else Tuning())

    def explore(self) -> None:
        """The whole window, as the step has set it."""
        if not self.is_teaching:
            return
        assert self.lesson is not None
        self._host.navigator.stop()
        self.is_exploring, self.figure = True, None
        self._show_panel(False)
        where = f"{said(self.lesson.title, self.language)} · {said(self.step.title, self.language)}"
        back = phrase("resume", self.language), where, lambda: self.go(self.number)
        self._host.banner.offer(f"{phrase('exploring', self.language)} {where}", back, dismissed=self.close)

    def turn(self, offset: int) -> None:
        """On or back. An open question is answered first, as a clicker has no other button for that."""
        assert self.lesson is not None
        if offset > 0 and self.is_teaching and self._answer is None and self.told and self.told.question:
            self.answer(_SHOWN_UNASKED)
        elif self.number + offset >= len(self.lesson.steps):
            preferences, name = self._host.preferences, self.lesson.name
            preferences.lesson_steps.pop(name, None)
            preferences.lessons_done = sorted({*preferences.lessons_done, name})
            later = list(course().values())[list(course()).index(name) + 1 :] if name in course() else []
            self.start(later[0], 0) if later and self._host.presenter.is_on else self.show_list()
        else:
            self.go(max(0, self.number + offset))

    def page_key(self, offset: int) -> None:
        """Page Down and Page Up."""
        if self.is_teaching or (self.lesson and self._host.presenter.is_on):
            self.turn(offset)
        else:
            self._host.filmstrip.step(offset)

    def go(self, number: int) -> None:
        self._notice_object()
        self.number, self._answer = number, None
        self._show()

    def answer(self, choice: int) -> None:
        asked = {each: posed for each in LANGUAGES if (posed := tell(self.step, each, self._look_up).question)}
        if len(asked) < len(LANGUAGES):
            return
        self._answer = choice, asked
        then = self.step.ask.then if self.step.ask else None
        if then and self.step.toy and not then.place:
            self.toys.toy.is_veiled = False
            self._operate_toy(then)
        elif then:
            self._show()
        self._host.pacer.ask()

    # Setting the window

    def _show(self, opening: View | None = None) -> None:
        """`opening` has the data and the photo, at the start of a lesson."""
        host, lesson, step = self._host, self.lesson, self.step
        assert lesson is not None
        host.preferences.lesson_steps[lesson.name] = self.number + 1
        host.presenter.adapt, self.is_exploring, self._has_detector, self.problems = self._adapt, False, True, []
        host.banner.hide()
        host.place = None
        self.panel.offer([])
        self._show_panel(True)
        self.panel.page.verticalScrollBar().setValue(0)
        view = lesson.view_of(step, self._answer is not None)
        is_revealed = bool(self._answer and step.ask and step.ask.then and step.ask.then.place)
        first = View(opening.data, opening.photo) if opening else View()
        if step.toy and not is_revealed:
            self.figure = self.toys
            self.toys.show_toy(TOYS[step.toy]())
            self._workspace.set_textbook(bool(view.textbook))
            self._operate_toy(view)
            host.navigator.go(first, self._arrive, waits=False)
            return
        self.figure = self._boxes if (step.boxes is not None and not is_revealed) or view.place is None else None
        view = msgspec.structs.replace(view, data=view.data or first.data, photo=view.photo or first.photo)
        if view.model == YOURS:
            view = msgspec.structs.replace(view, model=None)
            self._load_own()
        elif why_absent(view):
            view, self.figure, self._has_detector = first, self._boxes, False
        if self.figure:
            view = msgspec.structs.replace(view, place=None, controls={})
        host.navigator.go(view, self._arrive, select=None if view.selection else self._select_object)

    def _operate_toy(self, view: View) -> None:
        controls = self.toys.controls()
        self.toys.toy.formula()  # which tells its player how many steps there are
        for name, value in view.controls.items():
            if name not in controls or not operate(controls[name], value):
                self.problems.append(f"The toy's control “{name}” cannot be set to {value}.")

    def _arrive(self, problems: list[str]) -> None:
        host, current = self._host, self._workspace.current
        try:
            for name in self.step.needs:
                self._look_up(name)
        except Lacking as lacking:
            self.figure, self._has_detector, problems = self._boxes, lacking.what != "detector", []
        self.problems += problems
        self._photo, self._where = current and current.key, (host.wanted_stage, host.place)
        host.pacer.ask()

    def _select_object(self) -> None:
        with suppress(Lacking):
            self.facts.place = self.facts.box
            self._workspace.select_source(self.facts.source, self.facts.label)

    def _notice_object(self) -> None:
        """A confident detection that the user has selected becomes the lesson's object."""
        replay, selection = self._workspace.replay, self._workspace.selection
        if replay and selection.source is not None and not (self._host.navigator.busy or self.figure):
            row = replay.detections.row_of(selection.source, selection.label)
            if row is not None and row < replay.detections.reaching(replay.trace.model.confidence):
                self.facts.place = replay.detections.boxes[row]

    def _load_own(self) -> None:
        button = self._host.model_button
        if self._own_model is not None and (button.model != self._own_model or self._workspace.network.has("model")):
            button.choose(self._own_model)

    def _take_detector(self) -> None:
        if self.lesson is None or self._host.navigator.busy:
            return
        wanted, model = self.lesson.view_of(self.step).model, self._host.model_button.model
        if model not in (self._own_model, *(self.lesson.view_of(step).model for step in self.lesson.steps)):
            self._own_model, self._before = model, View(tuning=Tuning(), textbook=False)
        if self.is_teaching and not self.step.toy:
            self.go(self.number) if wanted in (YOURS, model) else self.explore()

    def _fetch(self) -> None:
        assert self.lesson is not None
        name = self.lesson.view_of(self.step).model
        button = self._host.model_button
        button.choose(name) if name in catalogue.ENTRIES else button.ask_for_checkpoint()

    def _next_photo(self) -> None:
        workspace = self._workspace
        if len(workspace.dataset.photos) > 1:
            workspace.go_to(((workspace.index or 0) + 1) % len(workspace.dataset.photos))
        else:
            self._host.intake.ask_for_files()

    def _show_panel(self, is_shown: bool) -> None:
        if not is_shown:
            self.panel.offer([])
            self.panel.hide()
        self._host.panels.make_room(is_shown, self.lesson is not None and self.step.plots)
        self.panel.setVisible(is_shown)  # only now, or the window would grow to hold it beside the sidebar

    # Following it

    def _look_up(self, name: str) -> Any:
        if name.startswith(TOY):
            value = self.toys.toy.facts()[name.removeprefix(TOY)]
            return value.item() if isinstance(value, np.generic) else value
        if self._host.navigator.busy or not self._has_detector:
            raise Lacking("time" if self._has_detector else "detector")
        return self.facts(name)

    def prepare(self) -> None:
        """Before the window turns to its page: what the user has done may call for another."""
        host, current = self._host, self._workspace.current
        if self.lesson is None or host.navigator.busy:
            return
        if (photo := current and current.key) != self._photo:
            self._photo, self.facts.place = photo, None
            if self.is_teaching and not self.step.toy:
                self._answer = None
                self._show()
        elif self.is_teaching and self._where != (host.wanted_stage, host.place):
            self.explore()
        elif self.is_teaching and host.page is host.explorer and host.explorer.stage == "detections":
            self._notice_object()
        if isinstance(self.figure, ToyPage):
            self.toys.toy.is_veiled = self.step.ask is not None and self._answer is None

    def refresh(self) -> None:
        """After the page has caught up."""
        host, lesson, panel = self._host, self.lesson, self.panel
        if lesson is None or self.is_exploring:
            if not panel.isHidden():
                panel.show_list(course().values(), host.preferences.lesson_steps, host.preferences.lessons_done)
            return
        told = tell(self.step, self.language, self._look_up)
        if self._answer:
            asked = self._answer[1][self.language]
            if self.step.toy and told.question != asked:
                asked = replace(asked, why=f"{asked.why} {phrase('as_it_was', self.language)}")
            told = replace(told, question=asked)
        if not self.step.toy and {"labels", "object"} & {*told.lacks}:  # there may be nothing to do it with
            told = replace(told, do="")
        self.told = told = told if self._has_detector else replace(told, do="", question=None, lacks=("detector",))
        choice = self._answer[0] if self._answer else None
        is_last = self.number == len(lesson.steps) - 1
        panel.show_step(
            lesson, self.number, "reveal" if told.question and not self._answer else "finish" if is_last else "next"
        )
        panel.show_words(told, self._notes(told), choice, host.presenter.is_on)
        entry = catalogue.ENTRIES.get(lesson.view_of(self.step).model or "")
        size = f" ({entry.megabytes:.0f} MB)" if isinstance(entry, catalogue.Hosted | catalogue.Pretrained) else ""
        panel.fetch.setText(phrase("download" if entry else "open_checkpoint", self.language) + size)
        panel.fetch.setVisible(not self._has_detector)
        self._form.refresh()
        panel.offer([] if host.presenter.is_on else self._offered())
        if isinstance(self.figure, ToyPage):
            self.toys.badge.setText(phrase("toy", self.language))
        elif self.figure:
            self._boxes.show_places(self._places())

    def _notes(self, told: Told) -> list[str]:
        assert self.lesson is not None
        needs = "" if self._has_detector else said(self.lesson.needs, self.language)
        return [
            *([needs] if needs else [phrase(f"lacks_{each}", self.language) for each in told.lacks[:1]]),
            *self.problems,
        ]

    def _places(self) -> list[Place]:
        places = []
        for tag, name in (self.step.boxes or {}).items():
            with suppress(Lacking):
                places.append(Place(tag, self._look_up(name), name.startswith("truth.")))
        return places

    def _offered(self) -> list[QWidget]:
        """None while a question is open, as they would give it away."""
        host, told = self._host, self.told
        if host.navigator.busy or not self._has_detector or (told and told.question and self._answer is None):
            return []
        thresholds = host.thresholds.confidence, host.thresholds.nms_iou, host.thresholds.match_iou
        known: dict[str, QWidget] = {each.name: each for each in (*thresholds, self._form)}
        if not known.keys() >= set(self.step.offer):
            known |= host.navigator.controls()
        if host.explorer.view and not self.figure:
            lacking = [f"The control “{name}” is not in this view." for name in self.step.offer if name not in known]
            self.problems += [each for each in lacking if each not in self.problems]
        return [known[name] for name in self.step.offer if name in known]

    def _adapt(self, exhibit: Exhibit) -> Exhibit:
        """The step as a slide: its first paragraph, or its question and then the reason."""
        if not (self.is_teaching and (told := self.told)):
            return exhibit
        self.panel.offer([])
        if not self._host.presenter.isVisible():  # an export, after which the panel takes its controls back
            self._host.pacer.ask()
        caption = next(iter([*told.paragraphs, *self._notes(told)]), "")
        controls: list[QWidget | str] = [each for each in self._offered() if each is not self._form]
        controls = controls or list(exhibit.controls)
        if question := told.question:
            caption = question.why if self._answer else question.text
            controls = [self.panel.options, *(controls[:1] if self._answer else ())]
        if isinstance(self.figure, BoxesPage) or (question and not self._answer):  # what the question rests on
            self._premises.setText("\n\n".join(map(plain, told.paragraphs[question is None :])))
            exhibit = replace(exhibit, aside=self._premises, is_wide=False) if self._premises.text() else exhibit
        return replace(exhibit, title=said(self.step.title, self.language), caption=plain(caption), controls=controls)
