"""Large files are read in another process, which must change nothing."""

import os

import numpy as np
import pytest
from samples import LABELS, write

from detviz.datasets import subprocess_io
from detviz.datasets.load import load_labels
from detviz.errors import InputError


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(subprocess_io, "LARGE_BYTES", 0)


def process_of(_):
    return os.getpid()


def die(_):
    os._exit(1)


@pytest.mark.parametrize("format", ["COCO", "CVAT"])
def test_labels_are_the_same_and_no_module_in_the_working_folder_runs(tmp_path, monkeypatch, format):
    write(tmp_path, LABELS[format])
    (tmp_path / "pickle.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    with subprocess_io.sparing_other_threads():
        labels = load_labels(tmp_path)
    np.testing.assert_equal(vars(labels), vars(load_labels(tmp_path)))
    assert not (tmp_path / "ran").exists()


def test_only_those_who_ask_get_another_process_and_its_faults_name_the_file(tmp_path):
    (path := tmp_path / "cut.json").write_text('{"images": [')
    assert subprocess_io.read_in_subprocess(process_of, path) == os.getpid()
    with subprocess_io.sparing_other_threads():
        assert subprocess_io.read_in_subprocess(process_of, path) != os.getpid()
        with pytest.raises(InputError, match=r"cut\.json, line 1, column 13"):
            load_labels(path)
        with pytest.raises(InputError, match=r"cut\.json: reading it was cut short"):
            subprocess_io.read_in_subprocess(die, path)
