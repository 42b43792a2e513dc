import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from desks import BOX, OTHER_BOX
from label_scene import LABELS, annotations_in, write_scene
from PIL import Image
from pycocotools.coco import COCO

import detviz
from detviz.datasets import subprocess_io
from detviz.workspace.exports import export_detections
from detviz.workspace.labelling import backups


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path)


def test_saving_keeps_all_that_was_not_touched(desk, scene):
    photos, labels, _ = scene
    one, out = desk(labels), labels
    one.editor.add("Bird  of prey", BOX)
    one.save()
    saved, content = annotations_in(out), json.loads(out.read_text())
    assert [saved[each["id"]] for each in LABELS["annotations"]] == LABELS["annotations"]
    assert saved[91] == {
        "id": 91,
        "image_id": 7,
        "category_id": 6,
        "bbox": [150, 150, 50, 40],
        "area": 2000,
        "iscrowd": 0,
    }
    assert content["categories"] == [*LABELS["categories"], {"id": 6, "name": "Bird of prey"}]
    assert (content["info"], content["licenses"]) == (LABELS["info"], LABELS["licenses"])
    assert COCO(out).imgs[7]["license"] == 3
    assert [image.path for image in detviz.load_labels(out).images] == [photos / "a.png", photos / "b.png"]
    assert not one.journal_files and not one.workspace.dataset.unsaved


def test_another_process_writes_the_same_files_and_names_its_faults(desk, tmp_path, monkeypatch):
    def write(name):
        photos, labels, found = write_scene(tmp_path / name)
        one = desk(labels, found)
        one.select(0).change(name="dog")
        export_detections(one.workspace, photos / "found.txt", print)
        one.save()
        return one, labels, [file.read_bytes() for file in (labels, photos / "found.txt")]

    *_, expected = write("here")
    monkeypatch.setattr(subprocess_io, "MANY_BOXES", 0)
    monkeypatch.setattr(backups, "write_atomically", None)  # so that only another process can save
    one, labels, written = write("apart")
    assert written == expected
    one.select(0).delete()
    labels.write_text("{")
    one.save()
    assert str(labels) in one.workspace.notices[-1] and one.workspace.dataset.unsaved


def test_an_edited_box_keeps_its_id_through_several_saves_and_its_mask(desk, scene):
    labels = scene[1]
    one = desk(labels)
    one.select(0).change(name="DOG")
    one.save()
    assert annotations_in(labels)[70] == LABELS["annotations"][0] | {"category_id": 5}
    one.select(0).change(box=(10, 10, 30, 40))
    one.select(2).delete()
    one.save()
    saved = annotations_in(labels)
    assert saved[70] == LABELS["annotations"][0] | {"category_id": 5, "bbox": [10, 10, 20, 30]}
    assert sorted(saved) == [0, 70, 90]


def test_saving_over_a_file_keeps_the_labels_of_photos_that_are_not_open(desk, scene):
    photos, labels, _ = scene
    one = desk(photos / "a.png")
    assert len(one.workspace.dataset.photos) == 1
    one.editor.clear()
    one.save()
    assert annotations_in(labels) == {90: LABELS["annotations"][3]}


def test_boxes_drawn_before_exif_rotation_keep_their_ids(desk, scene):
    photos, labels, _ = scene
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (400, 300)).save(photos / "a.png", exif=exif)
    one = desk(labels)
    one.editor.add("cat", BOX)
    upright = one.workspace.objects.boxes
    one.save()
    assert sorted(annotations_in(labels)) == [0, 70, 72, 90, 91]
    np.testing.assert_allclose(desk(labels).workspace.objects.boxes, upright)


def test_undoing_everything_leaves_no_trace(desk, scene):
    photos, labels, _ = scene
    labels.unlink()
    one = desk(photos)
    one.editor.add("caat", BOX)
    one.editor.change(name="cat")
    assert one.workspace.dataset.labels.class_names == ("cat",)
    one.editor.undo()
    assert one.names == ["caat"]
    one.editor.undo()
    assert one.workspace.dataset.labels is None and not one.journal_files
    one.editor.redo()
    assert desk(photos).names == ["caat"]


def test_edits_outlive_closing_the_photo_and_dropping_its_labels_again(desk, scene):
    photos, labels, _ = scene
    one = desk(labels)
    one.select(0).delete()
    one.editor.add("fox", BOX)
    one.open(labels)
    assert one.names == ["dog", "cat", "fox"]
    one.workspace.set_dataset(one.workspace.dataset.only([photos / "b.png"]))
    one.open(photos / "a.png")
    assert one.names == ["dog", "cat", "fox"]
    assert "Restored unsaved edits to the labels of 1 photo: a.png" in one.opened.notes[0]
    one.editor.revert()
    assert one.names == ["cat", "dog", "cat"] and not one.journal_files


def test_labels_that_arrive_later_are_joined_by_the_boxes_drawn_before(desk, tmp_path):
    photos, labels, _ = write_scene(tmp_path, "x/y/z", "far/away/labels.json")
    one = desk(photos)
    one.editor.add("Cat", BOX)
    one.open(labels)
    assert one.names == ["cat", "dog", "cat", "cat"]
    one.save()
    assert {each["id"]: each["category_id"] for each in annotations_in(labels).values()} == {
        70: 2, 0: 5, 72: 2, 90: 5, 91: 2,
    }  # fmt: skip


def test_two_windows_lose_none_of_each_others_edits(desk, scene):
    labels = scene[1]
    one, two = desk(labels), desk(labels)
    one.editor.add("fox", BOX)
    two.editor.add("owl", OTHER_BOX)
    assert desk(labels).names[3:] == ["fox", "owl"]
    one.save()
    assert len(one.journal_files) == 1
    two.save()
    assert sorted(desk(labels).names) == ["cat", "cat", "dog", "fox", "owl"] and not two.journal_files


def test_an_edit_during_a_save_stays_unsaved(desk, scene):
    labels = scene[1]
    one = desk(labels)
    one.editor.add("fox", BOX)
    one.editor.saver.save()
    one.editor.undo()
    one.settle()
    assert len(annotations_in(labels)) == 5 and one.workspace.dataset.unsaved
    assert desk(labels).names == ["cat", "dog", "cat"]


def test_edits_outlive_a_kill(desk, scene):
    script = """
import pathlib, platformdirs, sys
platformdirs.user_data_path = lambda *_: pathlib.Path(sys.argv[1])
from desks import BOX, Desk
one = Desk(pathlib.Path(sys.argv[2]))
one.editor.add("fox", BOX)
one.select(0).delete()
print("edited", flush=True)
sys.stdin.read()
"""
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (here, here.parent)))}
    command = [sys.executable, "-c", script, platformdirs.user_data_path("detviz"), scene[1]]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        said = child.stdout.readline()
        child.kill()
    assert said.strip() == b"edited" and child.returncode != 0
    assert desk(scene[1]).names == ["dog", "cat", "fox"]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_refuses_is_named_and_loses_nothing(desk, scene, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    labels = scene[1]
    one, before = desk(labels), labels.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        patch.setattr(Path, "write_bytes", refuse)
        one.editor.add("fox", BOX)
        one.save()
    risk, failure = one.workspace.notices
    assert "not safe from a crash" in risk and os.strerror(code) in risk
    assert f"{labels}: {os.strerror(code)}" in failure and labels.read_bytes() == before
    one.workspace.set_dataset(one.workspace.dataset.only([]))
    one.open(labels)
    one.editor.add("owl", OTHER_BOX)
    assert risk not in one.workspace.notices
    assert desk(labels).names[3:] == ["fox", "owl"]


def test_a_damaged_or_newer_record_is_named_and_kept_while_the_others_are_restored(desk, scene):
    one = desk(scene[1])
    for name in ("fox", "owl", "emu"):
        one.editor.add(name, BOX)
    damaged, newer, _ = one.journal_files
    damaged.write_bytes(damaged.read_bytes()[:20])
    newer.write_text('{"format": 2}')
    two = desk(scene[1])
    assert two.names[3:] == ["emu"] and len(two.opened.problems) == 2
    assert any("newer detviz" in problem for problem in two.opened.problems)
    two.save()
    assert two.journal_files == [damaged, newer]


def test_the_first_journal_format_opens(desk, scene):
    one = desk(scene[1])
    one.editor.add("fox", BOX)
    one.journal_files[0].write_text(
        '{"photo": "a.png", "size": [400, 300], "classes": [], "format": 1,'
        ' "removed": [{"name": "dog", "box": [280, 200, 380, 280], "crowd": true, "area": 1234.5}],'
        ' "added": [{"name": "owl", "box": [1, 2, 30, 40], "model_labelled": true,'
        ' "was": ["dog", [280, 200, 380, 280]]}]}'
    )
    two = desk(scene[1])
    assert two.names == ["cat", "owl", "cat"]
    two.save()
    assert annotations_in(scene[1])[0]["model_labelled"] is True


def test_edits_are_not_laid_on_another_picture_of_the_same_name(desk, scene):
    desk(scene[1]).editor.add("fox", BOX)
    Image.new("RGB", (40, 30)).save(scene[0] / "a.png")
    two = desk(scene[1])
    assert "fox" not in two.names and "when it was 400×300" in two.opened.problems[0]
