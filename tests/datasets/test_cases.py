"""Ordinary files, made after the way that real tools write them, with the right value for each."""

import json
import shutil
from pathlib import Path

import pytest

from detviz.cli.app import main
from detviz.datasets.discovery import discover
from detviz.datasets.load import load_detections, load_labels
from detviz.datasets.splits import training_split
from detviz.errors import InputError

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Goes into a copy of a case's folder."""
    return lambda name: monkeypatch.chdir(shutil.copytree(CASES / name, tmp_path / name))


@pytest.fixture
def run(capsys):
    def run(labels, detections, *options):
        with pytest.raises(SystemExit) as stop:
            main(["eval", "--labels", labels, "--detections", detections, "--json", *options])
        out, err = capsys.readouterr()
        return json.loads(out) if stop.value.code == 0 else err

    return run


def stems(labels):
    return sorted(Path(image.name).stem for image in labels.images)


def objects(labels):
    return [
        (labels.class_names[n], *box) for n, box in zip(labels.classes, labels.boxes.round(3).tolist(), strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "mean_ap", "note"),
    [
        ("split-lists", "data.yaml predictions.json", 0.762, "only the split val"),
        ("split-lists", "data.yaml predictions.json --split val", 0.762, "6 of 24"),
        ("split-lists", ". predictions.json", 0.762, "only the split val"),
        ("split-lists", "labels predictions.json", 0.762, "only the split val"),
        ("ultralytics-one-based", "data.yaml predictions.json", 0.762, "1 is cat"),
        ("ultralytics-one-based", "data.yaml predictions.json --first-class-id 1", 0.762, ""),
        ("roboflow-parent-one-class", "labels.json results.json", 0.7635, "0 is pothole"),
        ("roboflow-parent-one-class", "labels.json results.json --first-class-id 0", 0.7635, ""),
        ("results-file-name", "labels.json results.json", 0.768, ""),
        ("studio-same-name-folders", "export.json found.json --images .", 0.768, ""),
        ("studio-same-name-folders", "export.json found.json", 0.768, ""),
        ("voc-renamed-no-photos", "Annotations pred --box-format xyxy", 0.768, ""),
        ("voc-wrong-size", "Annotations pred", 0.768, "another size"),
        ("ultralytics-pose-predictions", "ds/data.yaml runs/pose/val/labels", 1, ""),
        ("track-id-as-score", "data.yaml trackconf", 0.762, ""),
        ("results-normalised", "labels.json results.json --box-format xywh-fractions", 0.768, ""),
        ("results-xyxy", "labels.json results.json --box-format xyxy", 0.768, ""),
        ("yolo-duplicates", "labels run", 1, "1 repeated row"),
        ("lvis-federated", "lvis.json r.json", 1, "LVIS"),
        ("coco-ignore-flag", "labels.json results.json", 0.693, "2 objects marked ignore"),
        ("json-nan-negative", "gt.json neg.json", 1, "1 detection with a negative size"),
        ("json-nan-negative", "nan.json neg.json", 1, ""),
        ("rows-difficult", "gt pred --box-format xyxy --protocol voc", 1, ""),
        ("voc-devkit-results", "Annotations results --protocol voc", 1, ""),
    ],
)
def test_scores(case, run, name, arguments, mean_ap, note):
    case(name)
    report = run(*arguments.split())
    assert report["mAP"] == pytest.approx(mean_ap, abs=5e-4) and note in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("name", "word", "answer"),
    [("results-normalised", "fractions", "xywh-fractions"), ("results-xyxy", "corners", "xyxy")],
)
def test_boxes_in_another_format_are_a_question_with_both_answers(case, run, name, word, answer):
    case(name)
    question = run("labels.json", "results.json")
    assert word in question and f"--box-format {answer} " in question and "--box-format xywh " in question
    assert run("labels.json", "results.json", "--box-format", "xywh")["mAP"] < 0.05


def test_a_track_id_is_never_a_score(case):
    case("track-id-as-score")
    labels = load_labels("data.yaml")
    plain, scored = (load_detections(name, labels) for name in ("track", "trackconf"))
    assert set(plain.scores) == {1} and "track id" in plain.notes[0]
    assert scored.scores[:2].tolist() == [0.973, 0.675] and (plain.boxes == scored.boxes).all()
    assert len(discover(["."]).detections) == 2


@pytest.mark.parametrize(
    ("name", "path", "training", "validation"),
    [
        ("yaml-split-keys", "VOC.yaml", "a b c d", "e f"),
        ("yaml-split-keys", "b.yaml", "g h i j", "k l"),
        ("yaml-split-keys", "c.yaml", "g h", "m n"),
        ("coco-root-train2017", ".", "train2017", "val2017"),
        ("coco-root-train2017", "annotations", "train2017", "val2017"),
        ("yaml-path-datasets-dir", "pets.yaml", "cat1 cat2", "cat1 cat2"),
    ],
)
def test_splits(case, name, path, training, validation):
    case(name)
    for labels in load_labels(path), discover([path]).labels:
        assert stems(training_split(labels, None)) == training.split()
        assert stems(labels.split("val")) == validation.split()
        assert stems(labels) == sorted({*training.split(), *validation.split()})


def test_training_stops_where_several_yamls_disagree(case):
    case("yaml-split-keys")
    with pytest.raises(InputError, match="split it differently"):
        training_split(load_labels("."), None)


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [
        ("yaml-given-loses", "fixed.yaml", [("cat", 30, 30, 70, 70), ("dog", 30, 30, 70, 70)]),
        ("yaml-given-loses", "data.yaml", [("dog", 30, 30, 70, 70), ("cat", 30, 30, 70, 70)]),
        ("yaml-nc-only", "data.yaml", [("0", 30, 30, 70, 70), ("1", 30, 30, 70, 70)]),
        ("label-studio-coco-exif", "result.json", [("cat", 30, 320, 90, 380)]),
        ("cvat-rotation", "annotations/instances_default.json", [("pen", 90, 50, 110, 150)]),
        ("cvat-rotation", "xml", [("pen", 90, 50, 110, 150)]),
        ("labelme-group-id", "a.json", [("cat", 10, 20, 110, 70)]),
        ("voc-gbk", "a.xml", [("猫", 1, 2, 31, 42)]),
        ("csv", ".", [("cat", 10, 20, 50, 70)]),
        ("via", ".", [("ball", 10, 20, 50, 70)]),
        ("createml", ".", [("cat", 40, 40, 60, 80)]),
        ("kitti", ".", [("Car", 10, 20, 50, 70)]),
        ("dota", ".", [("ship", 10, 20, 50, 70)]),
        ("bdd100k", ".", [("car", 10, 20, 50, 70)]),
        ("visdrone", ".", [("ignored region", 100, 10, 180, 50), ("car", 200, 150, 230, 170)]),
    ],
)
def test_objects(case, name, path, expected):
    case(name)
    assert objects(load_labels(path)) == objects(discover([path]).labels) == expected


def test_an_upload_is_found_under_its_stored_name(case):
    case("label-studio-hash")
    assert load_labels("export.json", "images").images[0].path.name == "1a2b3c4d-p.jpg"


def test_yolo_labels_on_a_turned_photo_are_upright_until_the_user_says(case):
    case("yolo-exif-stored")
    upright, stored = load_labels("labels"), load_labels("labels", label_pixels="stored")
    assert "--label-pixels stored" in upright.notes[0]
    assert objects(upright) == [("cat", 7.5, 26.667, 52.5, 80)]
    assert objects(stored) == [("cat", 180, 10, 220, 70)]


@pytest.mark.parametrize(
    ("name", "labels", "detections"),
    [
        ("keras-yolo-one-box", "data", "."),
        ("keras-yolo-one-box", "data/_annotations.txt", "."),
        ("studio-json-min", "e.json", "."),
        ("darknet-result-json", "labels.json", "results.json"),
    ],
)
def test_a_foreign_format_is_refused_with_the_list(case, run, name, labels, detections):
    case(name)
    assert "in a format that detviz reads: COCO" in run(labels, detections)
