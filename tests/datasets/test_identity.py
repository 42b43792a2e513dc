"""Which photo a label is of, which split it is in, and what happens where sources disagree."""

import pytest
from samples import BOXES, NAMES, YOLO, coco, voc, write

from detviz.datasets.discovery import discover
from detviz.datasets.load import load_detections, load_labels
from detviz.datasets.reading import Ambiguous
from detviz.datasets.splits import training_split
from detviz.errors import InputError

SIZE = (200, 100)
CLASSES = {"classes.txt": "\n".join(NAMES)}


def cameras(names):
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": [n, 0, 9, 9]} for n in range(len(names))],
    }


def lefts(labels, root):
    """Each found photo's first box."""
    found = ((image.path, labels.rows_of(n)) for n, image in enumerate(labels.images) if image.path)
    return {path.relative_to(root).as_posix(): labels.boxes[rows[0], 0] for path, rows in found}


def stems(labels):
    return sorted(image.path.stem for image in labels.images)


@pytest.mark.parametrize("names", [["cam1/1.jpg", "cam2/1.jpg"], ["D:\\set\\cam1\\1.jpg", "D:\\set\\cam2\\1.jpg"]])
@pytest.mark.parametrize("home", ["", "far/away/"])
def test_a_photo_gets_its_own_folders_labels(tmp_path, names, home):
    write(tmp_path, {"cam1/1.jpg": SIZE, "cam2/1.jpg": SIZE, f"{home}l.json": cameras(names)})
    path = tmp_path / f"{home}l.json"
    for labels in load_labels(path, tmp_path / "cam1"), discover([tmp_path / "cam1", path]).labels:
        assert lefts(labels, tmp_path).items() <= {"cam1/1.jpg": 0, "cam2/1.jpg": 1}.items()
        assert "cam1/1.jpg" in lefts(labels, tmp_path)


def test_an_unlabelled_photo_does_not_take_its_namesakes_labels(tmp_path):
    write(tmp_path, {"cam1/1.jpg": SIZE, "cam2/1.jpg": SIZE, "x/y/l.json": cameras(["cam2/1.jpg"])})
    assert lefts(load_labels(tmp_path / "x/y/l.json", tmp_path / "cam1"), tmp_path) == {}


def test_detections_on_another_camera_are_not_scored(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"l.json": cameras(["cam1/1.jpg", "cam1/2.jpg"])}))
    found = cameras(["cam2/1.jpg", "cam1/2.jpg"])
    found["annotations"] = [each | {"score": 0.5} for each in found["annotations"]]
    assert load_detections(write(tmp_path / "run", {"d.json": found}), labels).image_index.tolist() == [1]


def test_extensions_tell_namesakes_apart(tmp_path):
    write(
        tmp_path, {"l.json": cameras(["a.png", "a.jpg", "b.png", "b.jpg"]), "a.png": SIZE, "a.jpg": SIZE, "b.jpg": SIZE}
    )
    assert lefts(load_labels(tmp_path), tmp_path) == {"a.png": 0, "a.jpg": 1, "b.jpg": 3}


def test_a_photo_with_two_extensions_pairs_with_its_own_label_file(tmp_path):
    files = {"labels/x.png.txt": "0 .5 .5 .2 .2", "labels/x.txt": "0 .2 .5 .2 .2", "images/x.png.jpg": SIZE}
    labels = load_labels(write(tmp_path, files | CLASSES | {"images/x.png": SIZE}))
    assert lefts(labels, tmp_path) == pytest.approx({"images/x.png.jpg": 80, "images/x.png": 20})
    write(tmp_path / "run", {"x.png.txt": "0 .5 .5 .2 .2 .9"})
    assert labels.images[load_detections(tmp_path / "run", labels).image_index[0]].name == "x.png.jpg"


@pytest.mark.parametrize("spoil", [lambda text: text.encode("utf-16"), lambda text: text.replace(".", ",").encode()])
def test_a_split_in_utf_16_or_with_decimal_commas_is_read(tmp_path, spoil):
    for split in "train", "val":
        write(tmp_path, {f"images/{split}/{split}1.jpg": SIZE, f"labels/{split}/{split}1.txt": YOLO} | CLASSES)
    (tmp_path / "labels/val/val1.txt").write_bytes(spoil(YOLO))
    assert load_labels(tmp_path).split("val").boxes.round(9).tolist() == BOXES


@pytest.mark.parametrize("content", [b"\xff\xd8 no text", b"two cats", b"0 0.5 0.5 0.2"])
def test_a_file_that_cannot_be_read_is_never_empty(tmp_path, content):
    files = {"images/train/a.jpg": SIZE, "labels/train/a.txt": YOLO, "images/val/b.jpg": SIZE, "labels/val/b.txt": ""}
    write(tmp_path, files | {"data.yaml": f"train: images/train\nval: images/val\nnames: {NAMES}"})
    (tmp_path / "labels/val/b.txt").write_bytes(content)
    for path in tmp_path, tmp_path / "data.yaml":
        with pytest.raises(InputError, match=r"b\.txt"):
            load_labels(path)
        found = discover([path])
        assert stems(found.labels) == ["a"] and "b.txt" in found.problems[0] and len(found.photos) == 2


def test_a_link_that_loops_leaves_its_folder_readable(tmp_path):
    write(tmp_path, {"a.xml": voc(), "a.jpg": SIZE})
    (tmp_path / "loop").symlink_to("loop")
    assert len(load_labels(tmp_path)) == 2 and not discover([tmp_path]).problems


def yolo_files(**folders):
    return {
        f"{kind}/{folder}/{stem}.{end}": content
        for folder, own in folders.items()
        for stem in own
        for kind, end, content in [("images", "jpg", SIZE), ("labels", "txt", YOLO)]
    }


@pytest.mark.parametrize(
    ("yaml", "lists"),
    [
        ("train: images\\one\nvalidation: images\\two", {}),
        ("path: C:\\Users\\me\\set\ntrain: images/one\nval: images/two\ntest:", {}),
        ("path: ../set\ntrain: [images/one]\nval: [images/two]", {}),
        (
            "train: t.txt\nval: lists/v.txt",
            {"t.txt": "/content/set/images/one/a.jpg", "lists/v.txt": "images\\two\\b.jpg\r\n"},
        ),
        ("train: [images/one, images/two]\nval: images/two", {}),
        (None, {"train.txt": "data/images/one/a.jpg", "valid.txt": "data/images/two/b.jpg"}),
    ],
)
def test_training_takes_what_the_dataset_says_by_every_route(tmp_path, yaml, lists):
    names = {"data.yaml": f"{yaml}\nnames: {NAMES}"} if yaml else CLASSES
    root = write(tmp_path / "set", yolo_files(one="a", two="b") | names | lists)
    for path in [root, root / "labels", *[root / "data.yaml"] * bool(yaml)]:
        labels = load_labels(path)
        assert (stems(training_split(labels, None)), stems(labels.split("val"))) == (["a"], ["b"])


def test_photos_without_a_label_folder_are_empty_only_in_a_labelled_split(tmp_path):
    files = yolo_files(train="a") | {"images/train/empty/b.jpg": SIZE, "images/test/c.jpg": SIZE}
    write(tmp_path, files | {"data.yaml": f"train: images/train\ntest: images/test\nnames: {NAMES}"})
    for path in tmp_path, tmp_path / "data.yaml":
        assert stems(load_labels(path).split("train")) == stems(load_labels(path)) == ["a", "b"]


def test_training_stops_where_all_is_held_out_unless_that_was_asked_for(tmp_path):
    write(tmp_path / "set", yolo_files(valid="a") | CLASSES)
    with pytest.raises(InputError, match="--split all"):
        training_split(load_labels(tmp_path / "set"), None)
    assert stems(training_split(load_labels(tmp_path / "set"), "val")) == ["a"]
    assert stems(training_split(load_labels(tmp_path / "set/labels/valid"), None)) == ["a"]


@pytest.mark.parametrize(("extra", "expected"), [({}, ["a"]), ({"test": "c"}, ["a", "b"])])
def test_vocs_val_is_learnt_from_only_where_a_test_split_is_left(tmp_path, extra, expected):
    lists = {"train": "a", "val": "b", "trainval": "a\nb"} | extra
    for stem in "abc":
        write(tmp_path, {f"Annotations/{stem}.xml": voc(name=f"{stem}.jpg"), f"JPEGImages/{stem}.jpg": SIZE})
    write(tmp_path, {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()})
    assert stems(training_split(load_labels(tmp_path), None)) == expected


def test_one_file_for_photos_in_split_folders(tmp_path):
    write(tmp_path, {"l.json": cameras(["train/a.jpg", "valid/b.jpg"]), "train/a.jpg": SIZE, "valid/b.jpg": SIZE})
    assert stems(training_split(load_labels(tmp_path / "l.json"), None)) == ["a"]


def test_sources_that_differ_are_both_named_until_one_is_preferred(tmp_path):
    write(tmp_path, {"a.jpg": SIZE, "a.xml": voc([("cat", [1, 2, 30, 40])]), "a.txt": YOLO} | CLASSES)
    with pytest.raises(Ambiguous, match=r"--prefer \S+a\.xml .* --prefer \S+a\.txt"):
        load_labels(tmp_path)
    for path in tmp_path, tmp_path / "a.jpg":
        found = discover([path])
        assert found.labels is None and len(found.questions[0].choices) == 2
    assert [len(load_labels(tmp_path, prefer=tmp_path / name)) for name in ("a.xml", "a.txt")] == [1, 2]


def test_sources_that_agree_but_for_rounding_count_once(tmp_path):
    shifted = [(name, [side + 1 for side in box]) for name, box in zip(NAMES, BOXES, strict=True)]
    assert len(load_labels(write(tmp_path, {"a.jpg": SIZE, "a.xml": voc(shifted), "l.json": coco()}))) == 2


def test_cocos_key_points_are_no_rival_to_its_instances(tmp_path):
    people = coco() | {"annotations": coco()["annotations"][:1]}
    write(tmp_path, {"instances_val.json": coco(), "person_keypoints_val.json": people, "a.jpg": SIZE})
    assert len(load_labels(tmp_path)) == 2


def test_one_score_does_not_make_labels_into_detections(tmp_path):
    content = coco()
    content["annotations"][0]["score"] = 0.9
    found = discover([write(tmp_path, {"l.json": content, "a.jpg": SIZE})])
    assert (len(found.labels), found.detections) == (2, [])
