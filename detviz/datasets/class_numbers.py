"""Which class each number in a detections file stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.datasets.classes import match_classes
from detviz.datasets.names import distinct_names, file_of, read_class_names
from detviz.datasets.notes import listed
from detviz.datasets.placing import Placement
from detviz.datasets.reading import Alternative, Ambiguous
from detviz.datasets.tables import FileId, Labels
from detviz.errors import InputError

# On COCO's 80 classes, Ultralytics writes the ids of the original labels, which have gaps.
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_FEWEST_VOTES = 3


@dataclass(frozen=True)
class _Numbering:
    names: tuple[str | None, ...]  # for each of the file's numbers; None if it stands for no class
    first_id: int | None  # the --first-class-id that asks for it

    @property
    def is_whole(self) -> bool:
        return None not in self.names


@dataclass(frozen=True, eq=False)
class _Poll:
    """The best detections that lie on an object. Each votes for the numberings that give it that object's class."""

    labels: Labels
    numbers: np.ndarray  # each one's place among the file's numbers
    classes: np.ndarray  # its object's

    @classmethod
    def of(cls, placement: Placement) -> "_Poll":
        sample, labels = placement.best, placement.labels
        overlaps, objects = sample.nearest(sample.boxes())
        return cls(
            labels, placement.raw.class_index[sample.rows[overlaps >= 0.5]], labels.classes[objects[overlaps >= 0.5]]
        )

    @cached_property
    def _votes(self) -> dict[tuple[str | None, ...], np.ndarray]:
        return {}

    def votes(self, numbering: _Numbering) -> np.ndarray:
        if (names := numbering.names) not in self._votes:
            targets = match_classes([name or "" for name in names], self.labels.class_names).targets
            self._votes[names] = targets[self.numbers] == self.classes
        return self._votes[names]

    def share(self, numbering: _Numbering) -> float:
        return float(self.votes(numbering).mean()) if len(self.classes) else 0.0

    def beats(self, one: _Numbering, other: _Numbering) -> bool:
        """Clearly, on the detections that the two name differently."""
        own, rival = self.votes(one), self.votes(other)
        ahead, behind = int((own & ~rival).sum()), int((rival & ~own).sum())
        if one.is_whole and not other.is_whole and behind < max(_FEWEST_VOTES, 2 * ahead):
            return True
        return ahead >= _FEWEST_VOTES and ahead > 2 * behind and self.share(one) >= 0.5


def names_of_numbers(placement: Placement, keeps_usual: bool) -> tuple[dict[FileId, str], list[str]]:
    """Each of the file's class numbers with its name, and notes. `keeps_usual` leaves the overlaps out of it."""
    raw, labels, reading = placement.raw, placement.labels, placement.reading
    ids, notes = list(raw.classes), []
    if reading.class_of_number is not None or not ids:
        return {number: (reading.class_of_number or {}).get(number, f"id {number}") for number in ids}, []
    if all(isinstance(number, str) and number not in (labels.category_ids or ()) for number in ids):
        return {number: str(number) for number in ids}, []

    is_numbered_only = labels.class_names == tuple(map(str, labels.category_ids or ()))
    given = raw.class_list or reading.classes
    uses_given = given is not None and not is_numbered_only and (raw.counts_from_zero or labels.category_ids is None)
    if uses_given:
        assert given is not None
        own = dict[FileId, str](enumerate(distinct_names(read_class_names(given))))
        notes += [f"Took the detections' class names from {given}."] * (
            given is not reading.classes and given != labels.class_list
        )
    elif labels.category_ids is None:
        raise InputError(
            f"{raw.source}: its classes are numbered, and the labels only name theirs. "
            "Give the names, from number 0 on, with --classes."
        )
    else:
        own = dict(zip(labels.category_ids, labels.class_names, strict=True))
        if is_numbered_only and labels.class_list is None:  # such labels know only the numbers that they happen to use
            own |= {number: str(number) for number in ids if isinstance(number, int) and number >= 0}
    is_from_zero = list(own) == list(range(len(own)))
    has_parent = not uses_given and "COCO" in labels.format and next(iter(own), None) == 0 and len(own) > 1
    has_parent = has_parent and 0 not in labels.classes  # Roboflow's id 0 is an empty parent of the others

    def numberings(first_id: int) -> list[_Numbering]:
        return [_Numbering(tuple(map(table.get, ids)), first_id) for table in _tables(own, first_id, has_parent)]

    poll = _Poll.of(placement)

    def meant_by(first_id: int) -> _Numbering:
        return max(numberings(first_id), key=lambda each: (poll.votes(each).sum(), each.is_whole))

    usual = _Numbering(tuple(map(own.get, ids)), None)
    if has_parent and set(ids) == {0}:
        usual = _Numbering((None,), None)
    if reading.first_class_id is not None:
        chosen = meant_by(reading.first_class_id)
    elif keeps_usual or reading.as_is:
        chosen = usual
    else:
        first = next((number for number in own if isinstance(number, int)), 0)
        others = [meant_by(first_id) for first_id in dict.fromkeys([0, 1, first + 1, first - 1])]
        if given is not None and not uses_given and not is_numbered_only:
            table = dict[FileId, str](enumerate(distinct_names(read_class_names(given))))
            others.append(_Numbering(tuple(map(table.get, ids)), None))
        # A results list has a fixed meaning only beside COCO's own ids, and rows only beside a list from 0.
        is_fixed = is_from_zero if raw.counts_from_zero else "COCO" in labels.format and not uses_given
        chosen = _choose(placement, poll, usual, others, is_fixed, is_possible=is_from_zero or not raw.counts_from_zero)
        if chosen.names != usual.names:
            basis = "overlaps with the labels show" if poll.votes(chosen).any() else "range of numbers shows"
            notes.append(f"Read the class numbers so that {_example(ids, chosen)}, as the {basis}.")
    if uses_given and not chosen.is_whole:
        beyond = listed(number for number, name in zip(ids, chosen.names, strict=True) if name is None)
        where = file_of(given) or "the given class list"
        raise InputError(f"{raw.source}: class {beyond} is past the end of {where} (0 to {len(own) - 1}).")
    if _are_in_another_order(poll, chosen):
        notes.append(
            "Most of the best detections lie on an object of one other class. If the detector lists its classes in "
            "another order than the labels, give its list with --classes."
        )
    return {number: name or f"id {number}" for number, name in zip(ids, chosen.names, strict=True)}, notes


def _tables(own: Mapping[FileId, str], first_id: int, has_parent: bool) -> list[dict[FileId, str]]:
    """The ways to number the classes so that the first has this id, likeliest first."""
    names, numbers = list(own.values()), [number for number in own if isinstance(number, int)]
    tables = [dict[FileId, str](enumerate(names[1:], first_id))] * has_parent + [dict(enumerate(names, first_id))]
    if numbers:
        with_gaps = dict[FileId, str]({number - numbers[0] + first_id: own[number] for number in numbers})
        tables.insert(has_parent if first_id == numbers[0] else len(tables), with_gaps)
    return tables + [dict(zip(_COCO_IDS, names, strict=False))] * (first_id == 1 and len(names) == len(_COCO_IDS))


def _choose(
    placement: Placement, poll: _Poll, usual: _Numbering, others: list[_Numbering], is_fixed: bool, is_possible: bool
) -> _Numbering:
    """`is_fixed` is whether the format prescribes the usual numbering, and `is_possible` whether it allows it."""
    distinct = list({each.names: each for each in reversed([usual] * is_possible + others)}.values())[::-1]
    rivals = [each for each in distinct if each.names != usual.names]
    if is_fixed and usual.is_whole:
        # A model may confuse neighbouring classes, so a sound file takes more to overrule.
        rivals = [each for each in rivals if poll.beats(each, usual)]
        rivals = [each for each in rivals if each.is_whole or (poll.share(each) > 0.7 and poll.votes(each).sum() >= 10)]
        if not rivals:
            return usual
        best = max(rivals, key=poll.share)
        if best.is_whole and poll.share(best) >= 0.7 and len(set(poll.numbers[poll.votes(best)].tolist())) > 1:
            return best
        offered = [*rivals, usual]
    else:
        for each in distinct:
            needs_votes = (is_fixed or not is_possible) and each.names != usual.names
            if all(poll.beats(each, other) for other in distinct if other is not each) and (
                poll.votes(each).any() or not needs_votes
            ):
                return each
        offered = [each for each in distinct if each.is_whole or poll.votes(each).any()]
        if is_possible and [each.names for each in offered] in ([], [usual.names]):
            return usual
        offered += [usual] * (is_fixed and usual not in offered)
    raise _question(placement, poll, offered or distinct, others)


def _question(placement: Placement, poll: _Poll, offered: list[_Numbering], others: list[_Numbering]) -> Ambiguous:
    raw, choices = placement.raw, []
    for each in sorted(offered, key=lambda each: -poll.share(each)):
        first_id = next((other.first_id for other in others if other.names == each.names), None)
        title = f"Class {_example(raw.classes, each)}"
        choices.append(
            Alternative.of(title, as_is=True) if first_id is None else Alternative.of(title, first_class_id=first_id)
        )
    cause = "its class numbers may be shifted, and the overlaps with the labels do not settle it."
    return Ambiguous(raw.source, "How are the classes numbered?", cause, choices)


def _example(ids: Sequence[FileId], numbering: _Numbering) -> str:
    pairs = sorted(zip(ids, numbering.names, strict=True), key=lambda pair: (isinstance(pair[0], str), pair[0]))
    return " and ".join(f"{number} is {name or 'no class'}" for number, name in pairs[:2])


def _are_in_another_order(poll: _Poll, chosen: _Numbering) -> bool:
    if len(poll.classes) < 20 or poll.share(chosen) > 0.3 or len(np.unique(poll.classes)) < 2:
        return False
    likeliest = [np.bincount(poll.classes[poll.numbers == number]) for number in np.unique(poll.numbers)]
    is_one_to_one = len({int(counts.argmax()) for counts in likeliest}) == len(likeliest) > 1
    return is_one_to_one and sum(counts.max() for counts in likeliest) >= 0.8 * len(poll.classes)
