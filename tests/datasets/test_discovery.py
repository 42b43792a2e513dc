import pytest
from samples import BOXES, DETECTIONS, LABELS, YAML, YOLO, coco, voc, write

from detviz.datasets.discovery import discover
from detviz.datasets.load import load_detections
from detviz.datasets.reading import Reading


@pytest.mark.parametrize("dropped", ["root", "photo", "label file", "both"])
@pytest.mark.parametrize("format", LABELS)
def test_any_part_of_a_dataset_brings_the_rest(tmp_path, format, dropped):
    root = write(tmp_path / "set", LABELS[format])
    photo, label_file = next(root.rglob("a.jpg")), root / next(iter(LABELS[format]))
    found = discover(
        {"root": [root], "photo": [photo], "label file": [label_file], "both": [photo, label_file]}[dropped]
    )
    assert (found.photos, found.problems) == ([photo], [])
    if (format, dropped) == ("text", "photo"):  # nothing ties a folder of any name to the photo
        assert found.labels is None
    else:
        assert found.labels.boxes.round(9).tolist() == BOXES


def test_a_broken_file_does_not_stop_the_rest(tmp_path):
    files = LABELS["VOC"] | {"Annotations/b.xml": voc(name="b.jpg")[:-5], "c.json": "{"} | DETECTIONS["xywh"]
    found = discover([write(tmp_path, files), tmp_path / "gone.jpg"])
    assert [name in problem for name, problem in zip(["c.json", "gone.jpg", "b.xml"], found.problems, strict=True)] == [
        True
    ] * 3
    assert len(load_detections(found.detections[0], found.labels)) == len(found.labels) == 2


def test_an_ambiguous_format_is_a_question(tmp_path):
    found = discover([write(tmp_path, {"a.txt": "cat 10 10 30 40", "a.jpg": (99, 99)})])
    assert (found.labels, found.problems, len(choices := found.questions[0].choices)) == (None, [], 2)
    assert discover([tmp_path], choices[1].applied(Reading())).labels.boxes.tolist() == [[10, 10, 40, 50]]


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": YAML, "train/labels/a.txt": YOLO, "val/labels/b.txt": YOLO},
        {"train/_annotations.coco.json": coco(), "val/_annotations.coco.json": coco(name="b.jpg")},
        {
            "Annotations/a.xml": voc(name="../train/images/a.jpg"),
            "Annotations/b.xml": voc(name="../val/images/b.jpg"),
            "ImageSets/Main/train.txt": "a\n",
            "ImageSets/Main/val.txt": "b\n",
            "ImageSets/Main/cat_val.txt": "b 1\n",
        },
    ],
)
def test_splits(tmp_path, files):
    write(tmp_path, files | {"train/images/a.jpg": (200, 100), "val/images/b.jpg": (200, 100)})
    found = discover([tmp_path])
    assert {name: [image.path.name for image in found.labels.split(name).images] for name in found.labels.splits} == {
        "train": ["a.jpg"],
        "val": ["b.jpg"],
    }
    assert len(found.labels) == 4


def test_two_datasets_merge_by_class_name(tmp_path):
    first = write(tmp_path / "1", {"a.xml": voc([("sofa", BOXES[0])]), "a.jpg": (200, 100)})
    second = write(tmp_path / "2", {"a.xml": voc([("Couch", BOXES[0]), ("ant", BOXES[1])]), "a.jpg": (200, 100)})
    labels = discover([first, second]).labels
    assert (labels.class_names, labels.classes.tolist()) == (("sofa", "ant"), [0, 0, 1])
    assert labels.image_index.tolist() == [0, 1, 1]


def test_labels_in_two_formats_count_once(data):
    found = discover([data / "survey-cats"])
    assert (len(found.photos), len(found.labels), len(found.detections)) == (12, 12, 7)


def test_a_split_does_not_borrow_the_photo_of_another(tmp_path):
    files = {"train/labels/a.txt": YOLO, "val/labels/a.txt": YOLO, "val/images/a.jpg": (200, 100)}
    labels = discover([write(tmp_path, files)]).labels
    assert [image.path for image in labels.images] == [None, tmp_path / "val/images/a.jpg"]
