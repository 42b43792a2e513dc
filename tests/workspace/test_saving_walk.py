"""Random edits, saves, crashes and changes by others, against a plain model. DETVIZ_WALKS sets how many seeds."""

import os
import random
from itertools import count

import numpy as np
import pytest
from label_worlds import NAMES, SLOTS, SPLITS, STEMS, Coco, LabelMe, Voc, Yolo, slot_of

import detviz


def by_slot(stem, objects):
    found = {(stem, slot_of(box)): (name, tuple(round(side) for side in box), *rest) for name, box, *rest in objects}
    assert len(found) == len(objects)
    return found


def seen(each):
    """An object without its tag, or None for an empty slot."""
    return each and each[:2]


class Window:
    """A workspace, and what the model says that it holds. All is keyed by (photo, slot)."""

    def __init__(self, desk, disk, pending):
        self.desk, self.pending = desk, pending  # key → (as the file had it, as edited)
        self.view = disk | {key: new for key, (_, new) in pending.items()}
        self.history = {stem: [] for stem in STEMS}

    def put(self, key, new):
        old = self.pending.pop(key, (self.view.get(key),))[0]
        self.view[key] = new
        if seen(old) != seen(new):
            self.pending[key] = old, new


class Walk:
    def __init__(self, world, desk, seed):
        self.world, self.new_desk, self.random, self.numbers = world, desk, random.Random(seed), count(1000)
        self.disk, self.windows = self.read(), []
        self.crash()

    def read(self):
        return {key: each for stem in STEMS for key, each in by_slot(stem, self.world.read(stem)).items()}

    def open(self, pending):
        desk = self.new_desk(*self.random.choice(self.world.routes()))
        assert not desk.opened.problems and not desk.opened.question
        self.windows.append(Window(desk, dict(self.disk), pending))

    def changed(self, key, now, names, tag=None):
        """Another object for the slot, or none."""
        left, pick = key[1] * 100, self.random.randrange
        box = (left + pick(5, 30), pick(5, 30), left + pick(70, 95), pick(70, 95))
        if now is None:
            return self.random.choice(names), box, tag
        name = self.random.choice([each for each in names if each != now[0]])
        return self.random.choice([None, (name, *now[1:]), (now[0], box, now[2]), (now[0], box, now[2])])

    def key(self):
        return self.random.choice(STEMS), self.random.randrange(SLOTS)

    def is_free(self, window, key):
        """One slot cannot hold two unsaved edits, nor a box from each of two sides that both saw it empty."""
        is_hidden = self.disk.get(key) and window.pending.get(key, [window.view.get(key)])[0] is None
        return not is_hidden and not any(key in other.pending for other in self.windows if other is not window)

    def edit(self):
        window, key = self.random.choice(self.windows), self.key()
        if not self.is_free(window, key) or (key in window.pending and window.view[key] is None):
            return  # a box that is deleted and drawn anew is two edits
        desk, now = window.desk.go(key[0]), window.view.get(key)
        new = self.changed(key, now, [*NAMES, "sea lion"])
        if now is None:
            desk.editor.add(new[0], np.array(new[1]))
        else:
            editor = desk.select([slot_of(mark.box) for mark in desk.editor.sheet].index(key[1]))
            if new is None:
                editor.delete()
            else:
                editor.change(**({"name": new[0]} if new[0] != now[0] else {"box": new[1]}))
        if seen(new) != seen(now):
            window.history[key[0]].append((key, now))
        window.put(key, new)

    def undo(self):
        window = self.random.choice(self.windows)
        if histories := [each for each in window.history.values() if each]:
            history = self.random.choice(histories)
            if self.is_free(window, history[-1][0]):
                key, before = history.pop()
                window.desk.go(key[0]).editor.undo()
                window.put(key, before)

    def save(self, window=None):
        window = window or self.random.choice(self.windows)
        stems = {photo.stem for photo in window.desk.workspace.dataset.unsaved}
        clashes, keeps_mine = window.desk.save(), self.random.random() < 0.5
        asked, answers = {}, {}
        for clash in clashes:
            old, mine, theirs = clash.conflict
            key = clash.image.path.stem, slot_of((old or mine).box)
            # A lone box that was deleted here and drawn elsewhere may be one object, so that is asked about too.
            asked[key] = answers[clash.key] = keeps_mine and (theirs is None or slot_of(theirs.box) == key[1])
        if clashes:
            assert not window.desk.save(answers=answers)
        for key, (old, new) in window.pending.items():
            there = self.disk.get(key)
            if seen(there) not in (seen(old), seen(new)):
                assert key in asked, "both sides changed one box, and nobody was asked"
            elif key in asked:
                assert there is None and old is not None, "a needless question"
            if asked.get(key, seen(there) != seen(new)):
                # What was drawn anew has no tag, unless it takes the place of a box that the file has.
                self.disk[key] = new and (*seen(new), ...)
                if new and old and there and seen(there) == seen(old) and old[2] == new[2]:
                    self.disk[key] = (*seen(new), there[2])
        found = self.read()
        for key, each in self.disk.items():
            if each and each[2] is ... and key in found:
                self.disk[key] = (*seen(each), found[key][2])
        for key in [(stem, slot) for stem in stems for slot in range(SLOTS)]:
            if seen(window.view.get(key)) != seen(self.disk.get(key)) or key in asked:
                window.history[key[0]].clear()  # what undoing means here has a test of its own
            window.view[key] = self.disk.get(key)
        window.pending = {}
        assert not window.desk.workspace.dataset.unsaved

    def outside(self):
        key = self.key()
        if any(key in window.pending and window.pending[key][0] is None for window in self.windows):
            return
        self.disk[key] = self.changed(key, self.disk.get(key), NAMES, next(self.numbers))
        objects = [each for (stem, _), each in self.disk.items() if stem == key[0] and each]
        self.world.write(key[0], self.random.sample(objects, len(objects)))

    def second_window(self):
        if len(self.windows) == 1:
            self.save()
            self.open({})

    def crash(self):
        """Nothing is saved or closed in an orderly way before the next window opens."""
        dead, self.windows = self.windows, []
        pending = {key: each for window in dead for key, each in window.pending.items()}
        self.open({key: (old, new) for key, (old, new) in pending.items() if seen(new) != seen(self.disk.get(key))})
        for window in dead:
            window.desk.workspace.close()

    def rename(self):
        self.world.root = self.world.root.rename(self.world.root.with_name(f"set-{next(self.numbers)}"))
        if self.random.random() < 0.5:
            self.save()
        self.crash()

    def check(self):
        assert self.read() == {key: each for key, each in self.disk.items() if each}
        for window in self.windows:
            dataset, held = window.desk.workspace.dataset, {}
            for entry in dataset.photos:
                held |= by_slot(entry.path.stem, [(mark.name, mark.box) for mark in dataset.sheet(entry.path)])
            assert held == {key: seen(each) for key, each in window.view.items() if each}


@pytest.mark.parametrize("seed", range(int(os.environ.get("DETVIZ_WALKS", "2"))))
@pytest.mark.parametrize("kind", [Coco, Yolo, Voc, LabelMe])
def test_the_labels_always_equal_a_plain_models(desk, tmp_path, kind, seed):
    world = kind(tmp_path / "set")
    walk, files = Walk(world, desk, f"{kind.__name__}{seed}"), sorted(p.name for p in world.root.rglob("*"))
    steps = {walk.edit: 10, walk.undo: 3, walk.save: 4, walk.outside: 3}
    steps |= {walk.second_window: 2, walk.crash: 1, walk.rename: 1}
    for step in walk.random.choices(list(steps), list(steps.values()), k=60):
        step()
        walk.check()
    labels = detviz.load_labels(world.root)
    assert {name: sorted(each.path.stem for each in labels.split(name).images) for name in labels.splits} == SPLITS
    assert sorted(p.name for p in world.root.rglob("*")) == files
