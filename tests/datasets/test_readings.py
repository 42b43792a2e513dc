"""Class numbers, box formats, turns and splits that a detections file does not state. A poor model passes."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from samples import write

from detviz.datasets.load import load_detections, load_labels
from detviz.datasets.orientation import to_stored, to_upright
from detviz.datasets.reading import Ambiguous
from detviz.evaluation.report import evaluate

SIZE = (320, 240)


def scene(seed=0, photos=8, classes=3):
    """Rows of (photo, class, box), three on each photo, with every class in use."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform((0, 10), (30, 140), (3 * photos, 2)) + np.tile([[10, 0], [115, 0], [220, 0]], (photos, 1))
    boxes = np.hstack([corners, corners + rng.uniform(35, 65, corners.shape)]).round()
    return [(row // 3, row % classes, box) for row, box in enumerate(boxes.tolist())]


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def fractions(box, size=SIZE):
    x, y, width, height = xywh(box)
    return " ".join(map(str, np.array([x + width / 2, y + height / 2, width, height]) / np.tile(size, 2)))


def coco(rows, ids, photos=8):
    return {
        "images": [{"id": n, "file_name": f"p{n}.png", "width": SIZE[0], "height": SIZE[1]} for n in range(photos)],
        "categories": [{"id": key, "name": f"c{n}"} for n, key in enumerate(ids)],
        "annotations": [{"image_id": photo, "category_id": ids[n], "bbox": xywh(box)} for photo, n, box in rows],
    }


def yolo(root, rows, classes=3, split="val"):
    files = {"data.yaml": f"train: images/train\nval: images/val\nnames: {[f'c{n}' for n in range(classes)]}"}
    for photo, n, box in rows:
        files[f"images/{split}/p{photo}.png"] = SIZE
        name = f"labels/{split}/p{photo}.txt"
        files[name] = files.get(name, "") + f"{n} {fractions(box)}\n"
    return write(root, files) / "data.yaml"


def results(root, rows, number=lambda n: n, bbox=xywh, image=lambda photo: photo):
    found = [{"image_id": image(p), "category_id": number(n), "bbox": bbox(box), "score": 0.9} for p, n, box in rows]
    return write(root, {"found.json": found}) / "found.json"


def score(labels, path, **answers):
    return evaluate(labels, load_detections(path, labels, **answers)).mean_ap


def scores_of_answers(labels, path):
    """By the options that the question offers."""
    with pytest.raises(Ambiguous) as raised:
        load_detections(path, labels)
    scores = {}
    for choice in raised.value.choices:
        answers = {name.removeprefix("detection_") if "box" in name else name: v for name, v in choice.changes.items()}
        own = load_labels(answers.pop("labels", labels.source), label_pixels=answers.pop("label_pixels", None))
        scores[choice.options] = round(score(own, path, **answers), 3)
        assert choice.options in str(raised.value)
    return scores


def by_name(photo):
    return f"p{photo}"


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("used", [(0, 1, 2, 3, 4), (1, 2, 3), (2,)])
def test_ultralytics_numbers_from_0_or_1_against_its_own_dataset(tmp_path, first, used):
    rows = [(photo, used[n % len(used)], box) for photo, n, box in scene(classes=5)]
    labels = load_labels(yolo(tmp_path, rows, classes=5))
    assert score(labels, results(tmp_path, rows, lambda n: n + first, image=by_name)) == 1


def test_ultralytics_writes_cocos_own_ids_for_its_80_classes(tmp_path):
    ids = {0: 1, 11: 13, 56: 62}  # person, stop sign and chair
    rows = [(photo, list(ids)[n], box) for photo, n, box in scene()]
    assert score(load_labels(yolo(tmp_path, rows, classes=80)), results(tmp_path, rows, ids.get, image=by_name)) == 1


@pytest.mark.parametrize("ids", [(1, 2, 3), (0, 1, 2), (2, 5, 9), (1, 2, 3, 4, 5)])
@pytest.mark.parametrize("number", [lambda ids, n: n, lambda ids, n: n + 1, lambda ids, n: ids[n] + 1])
def test_overlaps_settle_a_numbering_against_coco_ids_and_say_so(tmp_path, ids, number):
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows := scene(), ids)}))
    found = load_detections(results(tmp_path, rows, lambda n: number(ids, n)), labels)
    assert evaluate(labels, found).mean_ap == 1
    assert bool(found.notes) == (number(ids, 0) != ids[0] or number(ids, 1) != ids[1])


def test_a_numbering_that_nothing_settles_is_asked_about(tmp_path):
    labels = load_labels(yolo(tmp_path, scene()))
    path = results(tmp_path, [(0, 1, [0, 220, 9, 229]), (1, 2, [0, 220, 9, 229])], image=by_name)
    assert set(scores_of_answers(labels, path)) == {"--first-class-id 0", "--first-class-id 1"}
    assert [load_detections(path, labels, first_class_id=n).classes.tolist() for n in (0, 1)] == [[1, 2], [0, 1]]


def test_one_class_taken_for_its_neighbour_is_not_mended_unasked(tmp_path):
    rows = [(photo, 0, box) for photo, _, box in scene()]
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows, (1, 2))}))
    assert sorted(scores_of_answers(labels, results(tmp_path, rows, lambda _: 2)).values()) == [0, 1]


def test_a_class_mapping_is_applied_to_the_numbers_as_they_stand(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows := scene(), (1, 2, 3))}))
    assert score(labels, results(tmp_path, rows), class_mapping={"id 0": "c0", "c0": "c1", "c1": "c2"}) == 1


def test_a_model_with_further_classes_keeps_its_numbers(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows := scene(), (1, 2, 3))}))
    assert score(labels, results(tmp_path, [*rows[1:], (0, 3, [0, 0, 9, 9]), rows[0]], lambda n: n + 1)) == 1


def test_a_blank_line_in_a_names_file_keeps_its_number(tmp_path):
    files = {"labels/a.txt": "2 .5 .5 .2 .2", "classes.txt": "cat\n\ndog\n\n"}
    labels = load_labels(write(tmp_path, files))
    assert labels.class_names == ("cat", "1", "dog") and labels.classes.tolist() == [2]


@pytest.mark.parametrize(
    ("name", "bbox"),
    [
        ("xyxy", lambda box: box),
        ("yxyx", lambda box: [box[1], box[0], box[3], box[2]]),
        ("cxcywh", lambda box: [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, *xywh(box)[2:]]),
        ("xyxy-fractions", lambda box: (np.array(box) / np.tile(SIZE, 2)).tolist()),
        ("yxyx-fractions", lambda box: (np.array(box) / np.tile(SIZE, 2))[[1, 0, 3, 2]].tolist()),
        ("yolo", lambda box: [float(each) for each in fractions(box).split()]),
    ],
)
def test_another_box_format_is_named_with_the_way_to_choose_either(tmp_path, name, bbox):
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows := scene(), (0, 1, 2))}))
    scores = scores_of_answers(labels, results(tmp_path, rows, bbox=bbox))
    assert scores[f"--box-format {name}"] == 1 and scores["--box-format xywh"] < 0.1


def test_a_box_format_meant_for_rows_leaves_sound_coco_results_alone(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows := scene(), (0, 1, 2))}))
    assert score(labels, results(tmp_path, rows), box_format="xyxy") == 1


@pytest.mark.parametrize(
    ("name", "bbox"), [("xyxy", list), ("xyxy-fractions", lambda box: (np.array(box) / np.tile(SIZE, 2)).tolist())]
)
def test_coco_labels_in_another_box_format_are_a_question(tmp_path, name, bbox):
    content, rows = coco(scene(), (0, 1, 2)), scene()
    for annotation, (_, _, box) in zip(content["annotations"], rows, strict=True):
        annotation["bbox"] = bbox(box)
    with pytest.raises(Ambiguous, match=f"--box-format {name} "):
        load_labels(write(tmp_path, {"l.json": content}))
    np.testing.assert_allclose(load_labels(tmp_path, box_format=name).boxes, [box for _, _, box in rows])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_boxes_agrees_with_pillow(orientation):
    stored = Image.new("L", (50, 30))
    stored.paste(255, box := (5, 3, 20, 10))
    stored.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(stored)
    assert to_upright(np.array([box]), orientation, upright.size).tolist() == [list(upright.getbbox())]
    assert to_stored(np.array([upright.getbbox()]), orientation, upright.size).tolist() == [list(box)]


@pytest.mark.parametrize("side", ["labels", "detections"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_an_exif_turn_of_any_kind_on_a_few_photos_is_a_question(tmp_path, orientation, side):
    rows = scene(photos=20)
    stored_size = SIZE[::-1] if orientation >= 5 else SIZE
    path = yolo(tmp_path, rows)
    stored = [(p, n, to_stored(np.array([box]), orientation, SIZE)[0].tolist() if p < 3 else box) for p, n, box in rows]
    for photo in range(3):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.new("RGB", stored_size).save(tmp_path / f"images/val/p{photo}.png", exif=exif)
        if side == "labels":
            text = "".join(f"{n} {fractions(box, stored_size)}\n" for p, n, box in stored if p == photo)
            write(tmp_path, {f"labels/val/p{photo}.txt": text})
    found = results(tmp_path, stored if side == "detections" else rows, image=by_name)
    scores = scores_of_answers(load_labels(path), found)
    right = {"labels": "stored --detection-pixels upright", "detections": "upright --detection-pixels stored"}[side]
    assert scores[f"--label-pixels {right}"] == 1 > scores["--as-is"]


def test_detections_of_another_split_with_the_same_ids_are_a_question(tmp_path):
    for seed, split in enumerate(("train", "valid")):
        write(tmp_path / "set", {f"{split}/_annotations.coco.json": coco(scene(seed), (0, 1, 2))})
    found = results(tmp_path, scene(1))
    scores = scores_of_answers(load_labels(tmp_path / "set/train/_annotations.coco.json"), found)
    assert scores[f"--labels {tmp_path}/set/valid/_annotations.coco.json"] == 1 and scores["--as-is"] < 0.1
    whole = load_labels(tmp_path / "set")
    with pytest.raises(Ambiguous, match=r"Give --split valid .* or --split train"):
        load_detections(found, whole)
    with pytest.raises(Ambiguous, match="--split valid"):
        load_detections(found, whole, split="train")
    assert score(whole, found, split="val") == 1


def test_image_ids_that_count_from_1_are_a_question(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows := scene(), (0, 1, 2))}))
    for kept in rows, rows[:-3]:
        assert scores_of_answers(labels, results(tmp_path, kept, image=lambda n: n + 1))["--image-ids from-1"] > 0.8


@pytest.mark.parametrize("seed", range(25))
def test_a_poor_model_gets_its_poor_score(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = scene(seed)
    labels = load_labels(
        yolo(tmp_path, rows) if seed % 2 else write(tmp_path / "set", {"l.json": coco(rows, (0, 1, 2))})
    )
    shifts = rng.normal(0, rng.choice([12, 40]), (len(rows), 2))
    poor = [
        (p, (n + (rng.random() < 0.4)) % 3, (box + np.tile(s, 2)).tolist())
        for (p, n, box), s in zip(rows, shifts, strict=True)
    ]
    found = load_detections(results(tmp_path, poor, image=by_name if seed % 2 else int), labels)
    assert found.classes.tolist() == [n for _, n, _ in poor] and evaluate(labels, found).mean_ap < 0.2


def test_a_few_unusable_detections_are_skipped_and_counted(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"l.json": coco(rows := scene(photos=20), (0, 1, 2), 20)}))
    found = json.loads((path := results(tmp_path, rows)).read_text())
    found += [found[0] | {"score": float("nan")}, found[0] | {"bbox": [float("inf"), 0, 1, 1]}]
    path.write_text(json.dumps(found))
    read = load_detections(path, labels)
    assert len(read) == len(rows) and "Skipped 2 detections" in read.notes[0]
