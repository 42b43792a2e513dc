import json
import unicodedata

import numpy as np
import pytest
from PIL import Image, ImageOps
from samples import BOXES, LABELS, NAMES, YAML, YOLO, coco, voc, write

from detviz.datasets.load import load_labels
from detviz.datasets.reading import Ambiguous
from detviz.errors import InputError


def objects(labels):
    return [labels.class_names[number] for number in labels.classes], labels.boxes.round(9).tolist()


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("format", LABELS)
def test_every_format_gives_the_same_labels(tmp_path, format, windows):
    write(root := tmp_path / "데이터 [1]", LABELS[format])
    for path in [path for path in root.rglob("*.*") if windows]:
        if path.suffix != ".jpg":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        path.rename(path.with_suffix(path.suffix.upper()))
    labels = load_labels(root)
    (image,) = labels.images
    assert (labels.format, objects(labels)) == (format, (NAMES, BOXES))
    assert (image.path.stem, image.width, image.height) == ("a", 200, 100)
    assert labels.areas == pytest.approx([5000, 1600])


@pytest.mark.parametrize(
    ("path", "images", "boxes", "photos"),
    [
        ("voc2007-test500", 500, 1526, 500),
        ("coco-val50", 50, 382, 50),
        ("chess-yolo/data.yaml", 58, 386, 58),
        ("tool-exports/cvat", 100, 273, 0),
        ("tool-exports/labelme", 3, 8, 3),
        ("tool-exports/label-studio", 2, 4, 0),
    ],
)
def test_real_exports(data, path, images, boxes, photos):
    labels = load_labels(data / path)
    assert (len(labels.images), len(labels)) == (images, boxes)
    assert sum(image.path is not None for image in labels.images) == photos


@pytest.mark.parametrize(("image_id", "ids"), [("x-1", ("a", "b")), ("7", (90, 1)), (3.0, (1.0, "2"))])
def test_coco_ids_of_any_kind(tmp_path, image_id, ids):
    assert objects(load_labels(write(tmp_path, {"l.json": coco(image_id, ids)}))) == (NAMES, BOXES)


def test_voc_parts_decimals_and_difficult(tmp_path):
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part><difficult>1</difficult>"
    labels = load_labels(write(tmp_path, {"a.xml": voc([("고양이", [1.5, 2, 3.25, 4])], extra=part), "b.xml": voc([])}))
    assert objects(labels) == (["고양이"], [[1.5, 2, 3.25, 4]])
    assert labels.difficult.tolist() == [True]
    assert [image.name for image in labels.images] == ["a.jpg", "b"]


def test_a_renamed_label_file_follows_its_photo(tmp_path):
    name = unicodedata.normalize("NFD", "사진.jpg")
    files = {"사진.xml": voc(name="old.jpg"), name: (200, 100), "old.jpg": (9, 9)}
    assert load_labels(write(tmp_path, files)).images[0].path.name == name


def test_yolo_quirks(tmp_path):
    rows = "\n0.0 0.35 0.35 0.5 0.5\n\n1 0.75 0.5 0.95 0.6 0.8 0.9\n"
    files = {"train/labels/a.txt": rows, "train/images/a.jpg": (200, 100), "train/images/b.jpg": (8, 8)}
    write(tmp_path, files | {"data.yaml": YAML})
    for path in tmp_path, tmp_path / "data.yaml", tmp_path / "train/labels":
        labels = load_labels(path, classes=["not", "these"], box_format="xywh")
        assert objects(labels) == (NAMES, BOXES)
        assert [image.name for image in labels.images] == ["a.jpg", "b.jpg"]
        assert "1 polygon" in labels.notes[0] and "1 photo without a label file" in labels.notes[1]


@pytest.mark.parametrize("stem", ["license_plate_1", "test", "train"])
def test_a_photo_may_be_named_like_a_datasets_other_files(tmp_path, stem):
    others = {"val.txt": "images/b.jpg\n", "LICENSE.txt": "MIT License", "classes.txt": "\n".join(NAMES)}
    labels = load_labels(write(tmp_path, {f"{stem}.txt": YOLO, f"{stem}.jpg": (200, 100)} | others))
    assert (objects(labels), len(labels.images)) == ((NAMES, BOXES), 1)


def test_a_label_studio_task_may_number_its_photo(tmp_path):
    (task,) = LABELS["Label Studio"]["export.json"]
    write(tmp_path, {"export.json": [task | {"data": task["data"] | {"image_id": 7}}]})
    assert objects(load_labels(tmp_path / "export.json")) == (NAMES, BOXES)


def test_a_no_break_space_in_a_name_is_a_space(tmp_path):
    labels = load_labels(write(tmp_path, {"a.xml": voc().replace("traffic light", "traffic\xa0light")}))
    assert objects(labels) == (NAMES, BOXES)


@pytest.mark.parametrize("stated", ["../valid/images", "C:\\old\\set\\valid\\images\\", "valid/images/"])
def test_a_data_yaml_leads_to_its_own_splits_only(tmp_path, stated):
    files = {"valid/labels/a.txt": YOLO, "valid/images/a.jpg": (200, 100)}
    write(tmp_path, {"valid/images/z.jpg": (9, 9), "valid/labels/z.txt": YOLO})
    write(tmp_path / "set", files | {"data.yaml": f"train: ../\nval: {stated}\nnames: [cat, traffic light]"})
    assert objects(load_labels(tmp_path / "set/data.yaml")) == (NAMES, BOXES)


def test_a_label_studio_box_is_known_by_its_value(tmp_path):
    export = write(tmp_path, LABELS["Label Studio"]) / "export.json"
    export.write_text(export.read_text().replace('"type": "rectanglelabels"', '"type": "RectangleLabels"'))
    assert objects(load_labels(export)) == (NAMES, BOXES)


def test_yaml_names_stay_text(tmp_path):
    labels = load_labels(write(tmp_path, {"labels/a.txt": YOLO, "data.yaml": "names: [no, 007]"}))
    assert labels.class_names == ("no", "007")


def test_rows_that_fit_two_formats_are_asked_about(tmp_path):
    write(tmp_path, {"a.txt": "cat 10 10 30 40"})
    with pytest.raises(Ambiguous, match=r"--box-format xyxy .* or --box-format xywh"):
        load_labels(tmp_path)
    readings = [load_labels(tmp_path, box_format=choice).boxes.tolist() for choice in ("xyxy", "xywh")]
    assert readings == [[[10, 10, 30, 40]], [[10, 10, 40, 50]]]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_drawn_before_or_after_rotation_land_on_the_object(tmp_path, orientation):
    stored = Image.new("L", (200, 100))
    stored.paste(255, BOXES[0])
    stored.getexif()[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=stored.getexif())
    upright = list(ImageOps.exif_transpose(stored).getbbox())
    for box, size in (BOXES[0], (200, 100)), (upright, (100, 200)):
        labels = load_labels(write(tmp_path, {"a.xml": voc([("cat", box)], "a.png", size)}))
        assert (labels.boxes.tolist(), labels.images[0].width) == ([upright], 100)


def test_what_is_skipped_is_counted(tmp_path):
    content = coco()
    content["annotations"][1]["image_id"] = 5
    labels = load_labels(write(tmp_path, {"l.json": content, "other.json": {"a": 1}}))
    assert len(labels) == 1
    assert "1 annotation whose image is not listed" in labels.notes[0] and "other.json" in labels.notes[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.json", '{"images": [\n{"id": 1,}]}', "line 2, column"),
        ("l.json", "", "empty"),
        ("l.json", '{"a":' + "[" * 100_000, "nested too deeply"),
        ("l.json", coco(bbox=[1, 2, 3]), "annotation 1: its bbox has 3 numbers"),
        ("l.json", coco(bbox=[1, 2, -3, 4]), "annotation 1: its bbox has a negative size"),
        ("l.json", coco(bbox=[1, 2, float("nan"), 4]), "NaN"),
        ("l.json", coco(category_id=4), "annotation 1: its category_id"),
        ("a.xml", voc()[:-9], "line"),
        ("a.xml", voc([("cat", [1, "two", 3, 4])]), "object 1: ymin is 'two'"),
        ("a.txt", "cat 1 2 3 4\ncat 1 2 3\n", "line 2: 3 numbers"),
        ("a.txt", "cat 1 2 3 4\ncat 1 2 nan 4\n", "line 2: value 4 is 'nan'"),
        ("a.txt", YOLO + "1.5 .5 .5 .1 .1", "line 3: the class must be"),
        ("a.txt", YOLO + "2 .5 .5 .1 .1", "line 3: the class number is past the end"),
        ("a.txt", YOLO + "1 50 50 10 10", "line 3: YOLO boxes are fractions"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_named_with_place_and_cause(tmp_path, name, content, message):
    write(tmp_path, {name: content})
    for path in tmp_path, tmp_path / name:
        with pytest.raises(InputError, match=message) as raised:
            load_labels(path, classes=NAMES)
        assert name in str(raised.value)


def test_xml_entities_neither_open_files_nor_swell(tmp_path):
    write(tmp_path, {"secret": "word"})
    swelling = "".join(f'<!ENTITY e{n} "{f"&e{n + 1};" * 10}">' for n in range(10)) + '<!ENTITY e10 "ha">'
    for entities in f'<!ENTITY e0 SYSTEM "{tmp_path}/secret">', swelling:
        write(tmp_path, {"a.xml": f"<!DOCTYPE annotation [{entities}]>" + voc([("&e0;", BOXES[0])])})
        with pytest.raises(InputError, match="cannot be read as XML"):
            load_labels(tmp_path / "a.xml")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "l.json").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(InputError, match="over the limit of 2,048 MB"):
        load_labels(tmp_path / "l.json")


def test_a_subset_renumbers_its_images(data):
    labels = load_labels(data / "coco-val50")
    subset = labels.subset([7, 2])
    assert subset.images == (labels.images[7], labels.images[2])
    np.testing.assert_array_equal(subset.boxes[subset.rows_of(1)], labels.boxes[labels.image_index == 2])


def test_category_ids_written_as_text_keep_their_numeric_order(tmp_path):
    categories = [{"id": str(number), "name": f"class {number}"} for number in (10, 2, 9)]
    (tmp_path / "labels.json").write_text(
        json.dumps({"images": [{"id": 1}], "categories": categories, "annotations": []})
    )
    assert load_labels(tmp_path / "labels.json").class_names == ("class 2", "class 9", "class 10")


@pytest.mark.parametrize("flags", [(0, 1), (0.0, 1.0), (False, True), ("0", "1"), ("false", "true"), (None, 1)])
def test_coco_flags_however_they_are_written(tmp_path, flags):
    boxes = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "iscrowd": f, "difficult": f} for f in flags]
    content = {"images": [{"id": 1}], "categories": [{"id": 1, "name": "cat"}], "annotations": boxes}
    (path := tmp_path / "labels.json").write_text(json.dumps(content))
    labels = load_labels(path)
    assert labels.crowd.tolist() == labels.difficult.tolist() == [False, True]
