"""Where edits go, what they leave alone, and how a save is taken back."""

import json
import shutil
from pathlib import Path

import numpy as np
import platformdirs
import pytest
import yaml
from desks import BOX
from label_scene import LABELS, annotations_in, write_scene
from label_worlds import SPLITS, Coco, LabelMe, Voc, Yolo
from PIL import Image
from pycocotools.coco import COCO

import detviz
from detviz.datasets.changes import counterparts
from detviz.datasets.marks import sheet_of
from detviz.datasets.reading import Reading
from detviz.errors import InputError

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
WORLDS = [Coco, Yolo, Voc, LabelMe]
MOVED, MOVED_ELSE = (10, 10, 70, 70), (30, 30, 90, 90)


def contents(root):
    return {file.relative_to(root): file.read_bytes() for file in root.rglob("*") if file.is_file()}


def by_stem(labels):
    return {image.path.stem: sheet_of(labels, number) for number, image in enumerate(labels.images)}


def splits_of(labels):
    return {name: sorted(image.path.stem for image in labels.split(name).images) for name in labels.splits}


def yolo(root, row, names="names: [cat, dog]\n", size=(200, 100), **saving):
    (root / "labels").mkdir()
    (root / "images").mkdir()
    Image.new("RGB", size).save(root / "images" / "a.jpg", **saving)
    (root / "labels" / "a.txt").write_text(row)
    (root / ("data.yaml" if ":" in names else "classes.txt")).write_text(names)
    return root / "labels" / "a.txt"


@pytest.mark.parametrize("kind", WORLDS)
def test_undoing_a_saved_change_gives_the_file_its_objects_back_whole(desk, tmp_path, kind):
    world = kind(tmp_path / "set")
    one, before = desk(world.root).go("a"), world.read("a")
    one.select(0).change(box=MOVED)
    one.select(1).delete()
    one.save()
    assert world.read("a") == [("cat", MOVED, before[0][2]), before[2]]
    one.editor.undo()
    one.editor.undo()
    one.save()
    assert sorted(world.read("a")) == sorted(before)


@pytest.mark.parametrize("kind", WORLDS)
@pytest.mark.parametrize(("keeps_mine", "expected"), [(True, MOVED), (False, MOVED_ELSE)])
def test_a_box_that_both_sides_changed_waits_for_the_answer(desk, tmp_path, kind, keeps_mine, expected):
    world = kind(tmp_path / "set")
    one, (first, *others) = desk(world.root).go("a"), world.read("a")
    one.select(0).change(box=MOVED)
    world.write("a", [*others, ("cat", MOVED_ELSE, first[2])])
    before = contents(world.root)
    (clash,) = one.save()
    assert contents(world.root) == before
    assert not one.save(answers={clash.key: keeps_mine})
    assert world.read("a") == [*others, ("cat", expected, first[2])]


@pytest.mark.parametrize(("name", "questions"), [("cat", 1), ("dog", 0)])
def test_one_object_that_both_sides_drew_is_asked_about_and_two_are_both_kept(desk, tmp_path, name, questions):
    world = Voc(tmp_path / "set")
    one = desk(world.root).go("a")
    one.editor.add("cat", np.array([310, 10, 380, 80]))
    world.write("a", [*world.read("a"), (name, (312, 12, 382, 82), 7)])
    assert len(one.save()) == questions and len(world.read("a")) == 5 - questions


@pytest.mark.parametrize("kind", WORLDS)
def test_a_save_can_be_taken_back_and_so_can_that(desk, tmp_path, kind):
    world = kind(tmp_path / "set")
    one, before = desk(world.root).go("a"), contents(world.root)
    one.editor.add("owl", np.array([310, 10, 380, 80]))
    one.save()
    after = contents(world.root)
    assert [path for path in after if after[path] != before[path]] == [world.file("a").relative_to(world.root)]
    for expected in before, after:
        one.saver.put_back(one.saver.versions()[0], lambda: None)
        one.settle()
        assert contents(world.root) == expected


def test_leave_to_write_is_asked_once_for_each_dataset(desk, tmp_path):
    def unasked(world, stem):
        one = desk(world.root).go(stem)
        one.select(0).delete()
        files = [file.path for file in one.saver.unasked()]
        one.saver.allow()
        one.save()
        return files

    first, second = Yolo(tmp_path / "first"), Yolo(tmp_path / "second")
    assert unasked(first, "a") == [first.file("a")]
    assert unasked(first, "c") == []
    assert unasked(second, "a") == [second.file("a")]


def test_a_score_in_a_label_file_costs_nothing(desk, tmp_path):
    photos, labels, _ = write_scene(tmp_path)
    scored = [LABELS["annotations"][0] | {"score": 0.9}, *LABELS["annotations"][1:]]
    labels.write_text(json.dumps(LABELS | {"annotations": scored}))
    one = desk(photos / "a.png")
    one.select(1).delete()
    one.save()
    assert list(annotations_in(labels).values()) == [scored[0], *scored[2:]]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("nc: 2\nnames: [cat, dog]  # pets\n", {"nc": 3, "names": ["cat", "dog", "no: #1"]}),
        ("names:\n  0: cat\n  1: dog\nx: 1", {"names": {0: "cat", 1: "dog", 2: "no: #1"}, "x": 1}),
        ("names:\n- cat\n- dog", {"names": ["cat", "dog", "no: #1"]}),
        ("cat\r\ndog", None),
    ],
)
def test_a_new_yolo_class_joins_the_list_of_names(desk, tmp_path, names, expected):
    file = yolo(tmp_path, "1 0.5 0.5 0.2 0.2", names)
    one = desk(tmp_path)
    one.editor.add("no: #1", np.array([0, 0, 100, 50]))
    one.save()
    assert file.read_text() == "1 0.5 0.5 0.2 0.2\n2 0.25 0.25 0.5 0.5\n"
    assert not expected or yaml.safe_load((tmp_path / "data.yaml").read_text()) == expected
    assert detviz.load_labels(tmp_path).class_names == ("cat", "dog", "no: #1")


def test_a_polygon_follows_its_box_and_a_new_box_becomes_one(desk, tmp_path):
    file = yolo(tmp_path, "0 0.1 0.1 0.3 0.1 0.2 0.5\n")
    one = desk(tmp_path)
    one.select(0).change(box=(100, 10, 180, 50))
    one.editor.add("dog", np.array([0, 0, 100, 50]))
    one.save()
    assert file.read_text() == "0 0.5 0.1 0.9 0.1 0.7 0.5\n1 0 0 0.5 0 0.5 0.5 0 0.5\n"


def test_a_background_photo_gets_its_yolo_file(desk, tmp_path):
    file = yolo(tmp_path, "0 0.5 0.5 0.2 0.2\n")
    Image.new("RGB", (200, 100)).save(tmp_path / "images" / "b.jpg")
    one = desk(tmp_path).go("b")
    one.editor.add("dog", np.array([0, 0, 100, 50]))
    one.save()
    assert file.with_stem("b").read_text() == "1 0.25 0.25 0.5 0.5\n"


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("pixels", ["upright", "stored"])
def test_a_box_on_a_turned_photo_is_saved_on_the_pixels_that_the_others_are_on(desk, tmp_path, orientation, pixels):
    (exif := Image.Exif())[0x0112] = orientation
    file = yolo(tmp_path, "0 0.2 0.3 0.2 0.1\n", exif=exif)
    one = desk(tmp_path, reading=Reading(label_pixels=pixels))
    one.editor.add("dog", np.array([10, 20, 40, 90]))
    shown = [mark.box for mark in one.editor.sheet]
    one.save()
    assert file.read_text().startswith("0 0.2 0.3 0.2 0.1\n1 ")
    np.testing.assert_allclose(detviz.load_labels(tmp_path, label_pixels=pixels).boxes, shown, atol=1e-3)


def test_another_format_gets_a_new_file_which_later_edits_go_to(desk, tmp_path):
    (root := tmp_path / "set").mkdir()
    for stem in "ab":
        Image.new("RGB", (400, 300)).save(root / f"{stem}.png")
    (table := root / "boxes.csv").write_text(
        "filename,xmin,ymin,xmax,ymax,class\na.png,1,2,30,40,cat\nb.png,5,6,70,80,dog"
    )
    one, before = desk(root), table.read_bytes()
    one.editor.add("fox", BOX)
    assert not one.saver.unsaved(in_place=True)
    one.save(out := root / "edited.json")
    one.go("b").select(0).delete()
    one.save()
    assert table.read_bytes() == before
    assert [each["bbox"] for each in COCO(out).anns.values()] == [[1, 2, 29, 38], [150, 150, 50, 40]]
    with pytest.raises(InputError, match=r"(?s)(?=.*boxes\.csv)(?=.*edited\.json)"):
        detviz.load_labels(root)


def test_a_new_file_never_replaces_something_else(desk, tmp_path):
    photos, labels, found = write_scene(tmp_path)
    labels.unlink()
    one, before = desk(photos), found.read_bytes()
    one.editor.add("fox", BOX)
    one.save(found)
    assert found.read_bytes() == before and "would be lost" in one.workspace.notices[-1]


@pytest.mark.parametrize("kind", WORLDS)
@pytest.mark.parametrize("format", ["COCO", "YOLO", "VOC"])
def test_a_copy_has_the_edits_and_the_splits(desk, tmp_path, kind, format):
    world = kind(tmp_path / "set")
    one, before = desk(world.root).go("c"), contents(world.root)
    one.select(0).change(box=MOVED, name="sea lion")
    one.saver.export(format, tmp_path / "copy")
    one.settle()
    copy = detviz.load_labels(tmp_path / "copy")
    assert splits_of(copy) == SPLITS and contents(world.root) == before
    for stem, sheet in by_stem(copy).items():
        assert all(counterparts(one.go(stem).editor.sheet, sheet)) and len(sheet) == 3
    if kind is Coco and format == "COCO":
        assert all(
            "segmentation" in each for each in COCO(tmp_path / "copy/annotations/instances_val.json").anns.values()
        )


@pytest.mark.parametrize("name", ["chess-yolo", "coco-val50", "tool-exports/labelme"])
def test_real_files_change_only_where_they_were_edited(desk, data, tmp_path, name):
    root = Path(shutil.copytree(data / name, tmp_path / "set", copy_function=shutil.copyfile))
    one, before = desk(root), contents(root)
    one.select(0).change(box=MOVED)
    one.save()
    saved = detviz.load_labels(root)
    assert counterparts(one.editor.sheet, sheet_of(saved, saved.image_of[one.editor.photo]))[0].box == pytest.approx(
        MOVED, abs=1e-3
    )
    one.editor.undo()
    one.save()
    assert contents(root) == before


@pytest.fixture
def pets(tmp_path):
    """A YOLO dataset with the COCO copy that 0.1.0 saved into it, after one box of a.png was moved."""
    return Path(shutil.copytree(RELEASED / "pets", tmp_path / "pets"))


@pytest.mark.parametrize("route", ["", "data.yaml", "train", "train/images/a.png"])
def test_a_copy_saved_by_the_first_release_is_asked_about_by_every_route(desk, pets, route):
    one = desk(pets / route)
    assert "labels.json" in one.opened.question.problem
    boxes = set()
    for answer in one.opened.question.answers:
        one.open(*answer.request.paths, reading=answer.request.reading, is_alone=True)
        boxes.add(tuple(round(side) for side in one.go("a").editor.sheet[0].box))
    assert boxes == {(10, 10, 90, 90), (20, 20, 80, 80)}


def test_that_copy_does_not_move_the_validation_photos_into_training(pets):
    for path in pets, pets / "data.yaml":
        labels = detviz.load_labels(path, prefer=pets / "train" / "labels.json")
        assert sorted(splits_of(labels).values()) == [["a"], ["b"]]
    assert splits_of(detviz.load_labels(pets / "train" / "labels.json")).get("train", ["a"]) == ["a"]


def test_the_first_releases_journal_opens_and_is_saved(desk, pets):
    (pets / "train" / "labels.json").unlink()
    shutil.copytree(RELEASED / "edits", platformdirs.user_data_path("detviz") / "edits")
    one = desk(pets / "data.yaml").go("b")
    assert one.names == ["cat", "cat", "dog"]
    one.save()
    assert (pets / "valid/labels/b.txt").read_text() == "0 0.25 0.5 0.3 0.6\n0 0.75 0.5 0.3 0.6\n1 0.5 0.25 0.1 0.3\n"
    assert not one.journal_files


def test_the_selection_stays_on_its_box_when_a_save_brings_other_changes(desk, tmp_path):
    world = Yolo(tmp_path / "set")
    one = desk(world.root).go("a")
    one.select(1).change(name="cat")
    world.write("a", world.read("a")[1:])
    one.save()
    assert one.editor.selected.box == pytest.approx((120, 20, 180, 80))


def test_earlier_versions_follow_a_renamed_folder(desk, tmp_path):
    world = Coco(tmp_path / "set")
    one, first = desk(world.root).go("a"), world.file("a").read_bytes()
    one.select(0).delete()
    one.save()
    world.write("b", [])
    world.root = world.root.rename(tmp_path / "renamed")
    (version,) = desk(world.root).saver.versions()
    assert version.copies[world.file("a")].read_bytes() == first


def test_a_copy_of_voc_has_each_photo_once_and_keeps_its_credits(desk, tmp_path):
    world = Voc(tmp_path / "set")
    (world.root / "ImageSets/Main/trainval.txt").write_text("a\nb\nc")
    one = desk(world.root)
    for format in "COCO", "VOC":
        one.saver.export(format, tmp_path / format)
        one.settle()
    assert splits_of(detviz.load_labels(tmp_path / "COCO")) == SPLITS
    world.root = tmp_path / "VOC"
    assert len(world.read("a")) == 3  # which also looks for the owner


def test_a_file_of_one_split_opens_on_it_and_blames_no_other(desk, tmp_path):
    world = Yolo(tmp_path / "set")
    (found := tmp_path / "found.csv").write_text("filename,xmin,ymin,xmax,ymax,class,score\nc.png,20,20,80,80,cat,0.9")
    one = desk(world.root, found)
    assert one.editor.photo.stem == "c" and "split val" in one.opened.notes[-1]
    assert one.workspace.matched and one.go("a").workspace.matched is None
