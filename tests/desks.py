"""A workspace without a window, for tests of editing and saving labels."""

import queue

import numpy as np

from detviz.workspace.opening import Request, open_into
from detviz.workspace.selection import Selection
from detviz.workspace.workspace import Workspace

BOX, OTHER_BOX = np.array([150, 150, 200, 190]), np.array([300, 10, 350, 60])


class Desk:
    def __init__(self, *paths, **request):
        self.calls = queue.SimpleQueue()
        self.workspace = Workspace(self.calls.put)
        self.editor, self.saver = self.workspace.editor, self.workspace.editor.saver
        self.open(*paths, **request)

    def settle(self):
        while not self.workspace.idle:
            self.calls.get(timeout=60)()

    def open(self, *paths, **request):
        self.opened = open_into(self.workspace.dataset, Request(paths, **request), lambda _: None, self.editor.journal)
        self.workspace.set_dataset(self.opened.dataset, self.opened.first)
        self.settle()

    def go(self, stem):
        dataset = self.workspace.dataset
        self.workspace.set_dataset(dataset, next(each.key for each in dataset.photos if each.path.stem == stem))
        self.settle()
        return self

    def select(self, row):
        self.workspace.select(Selection(truth=row))
        return self.editor

    def save(self, new_file=None, answers=None):
        """Back into the label files, or into a new one. Gives the conflicts."""
        outcomes = []
        if new_file:
            self.saver.save_new(new_file, outcomes.append, answers)
        else:
            self.saver.save(outcomes.append, answers)
        self.settle()
        return outcomes[0].clashes if outcomes else []

    @property
    def names(self):
        return self.workspace.objects.names

    @property
    def journal_files(self):
        return sorted(self.editor.journal.folder.glob("*"))
