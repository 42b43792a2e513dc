import os
from types import SimpleNamespace

import numpy as np
import pytest
from samples import BOXES, DETECTIONS, LABELS, NAMES, YOLO, coco, voc, write

from detviz.datasets.classes import match_classes
from detviz.datasets.coco_writer import save_detections, save_results
from detviz.datasets.load import load_detections, load_labels
from detviz.datasets.tables import Results
from detviz.errors import InputError
from detviz.evaluation.report import evaluate


@pytest.fixture
def labels(tmp_path):
    return load_labels(write(tmp_path / "set", LABELS["COCO"]))


@pytest.mark.parametrize("format", DETECTIONS)
def test_every_format_gives_the_same_detections(tmp_path, labels, format):
    results = load_detections(write(tmp_path / "run", DETECTIONS[format]), labels)
    assert results.boxes.round(9).tolist() == BOXES
    assert (results.classes.tolist(), results.scores.tolist()) == ([0, 1], [0.9, 0.9])


@pytest.mark.parametrize("files", [{"d.json": []}, {"a.txt": ""}, {"d.json": coco() | {"annotations": []}}])
def test_no_detections_at_all(tmp_path, labels, files):
    write(tmp_path / "run", files)
    assert evaluate(labels, load_detections(tmp_path / "run" / next(iter(files)), labels)).mean_ap == 0


def test_yolo_needs_no_photos_until_it_meets_pixels(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"labels/a.txt": YOLO, "classes.txt": "\n".join(NAMES)}))
    for format in "YOLO", "scored file":
        report = evaluate(labels, load_detections(write(tmp_path / format, DETECTIONS[format]), labels))
        assert (report.mean_ap, report.stats[3:6]) == (1, (-1, -1, -1))
    with pytest.raises(InputError, match="--images"):
        load_detections(write(tmp_path / "run", DETECTIONS["xywh"]), labels)


def test_a_results_list_meets_voc_labels_by_name(tmp_path):
    labels = load_labels(write(tmp_path / "set", {"000012.xml": voc(name="000012.jpg")}))
    write(tmp_path, {"d.json": coco(12, (1, 0), score=1)["annotations"]})
    with pytest.raises(InputError, match="--classes"):
        load_detections(tmp_path / "d.json", labels)
    assert load_detections(tmp_path / "d.json", labels, classes=NAMES[::-1]).classes.tolist() == [0, 1]


def test_unknown_photos_and_classes_are_counted_and_can_be_mapped(tmp_path, labels):
    write(tmp_path / "run", {"a.txt": "kitten .9 20 10 120 60\ncat .8 1 1 5 5", "z.txt": "cat .9 1 1 5 5"})
    results = load_detections(tmp_path / "run", labels, "xyxy")
    assert "1 detection on 1 photo" in results.notes[0] and "kitten" in results.notes[1]
    assert results.class_mapping == {"cat": "cat", "kitten": None}
    mapped = load_detections(tmp_path / "run", labels, "xyxy", class_mapping={"kitten": "cat", "cat": None})
    assert mapped.scores.tolist() == [0.9]


def test_a_long_list_is_not_cut_inside_a_nested_object(tmp_path, labels):
    found = coco(score=0.5, parts=[{"a": "},{"}] * 50)["annotations"] * 200
    assert len(load_detections(write(tmp_path / "run", {"d.json": found}), labels)) == 400
    found = [*coco(score=0.5)["annotations"] * 2000, {"image_id": 0}]
    with pytest.raises(InputError, match=r"\[4000\]"):
        load_detections(write(tmp_path / "run", {"d.json": found}), labels)


def test_names_match_across_case_spacing_and_synonyms():
    mapping = match_classes(
        ["__background__", "airplane", "Dining Table", "couch"], ["sofa", "diningtable", "aeroplane"]
    )
    assert (mapping.targets.tolist(), mapping.lacking) == ([-1, 2, 1, 0], ())


@pytest.mark.parametrize("format", LABELS)
def test_a_models_file_loads_against_any_labels_and_leaves_out_what_it_lacks(tmp_path, format):
    labels = load_labels(write(tmp_path / "set", LABELS[format]))
    found = SimpleNamespace(boxes=np.float32([BOXES[0]]), scores=np.float32([0.7]), labels=np.array([3]))
    save_detections(tmp_path / "d.json", [labels.images[0].path], ["__background__", "dog", "N/A", "CAT"], [found])
    results = load_detections(tmp_path / "d.json", labels)
    report = evaluate(labels, results)
    assert (report.per_class, report.left_out) == ({"cat": 1}, ("traffic light",))
    save_results(tmp_path / "plain.json", labels, results)
    assert evaluate(labels, load_detections(tmp_path / "plain.json", labels)).mean_ap == 0.5


def test_photos_of_one_name_in_two_folders_stay_apart(tmp_path):
    files = {f"{kind}/{split}/a.{end}": content for split in ("train", "val") for kind, end, content in
             [("labels", "txt", YOLO), ("images", "jpg", (200, 100))]}  # fmt: skip
    root = write(tmp_path / "set", files | {"classes.txt": "\n".join(NAMES)})
    found = [SimpleNamespace(boxes=[BOXES[0]], scores=[score], labels=[0]) for score in (0.1, 0.2)]
    save_detections(tmp_path / "d.json", sorted(root.rglob("*.jpg")), NAMES, found)
    assert load_detections(tmp_path / "d.json", load_labels(root)).image_index.tolist() == [0, 1]
    assert load_detections(tmp_path / "d.json", load_labels(root / "labels/val")).scores.tolist() == [0.2]


def test_a_full_disk_leaves_the_old_file(tmp_path, labels, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write(tmp_path / "out", {"l.json": "old"})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"l\.json: No space left"):
        save_results(tmp_path / "out/l.json", labels, Results.stack([]))
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["old"]


def test_classes_that_all_differ_are_an_error_unless_a_mapping_is_passed(tmp_path, labels):
    found = [SimpleNamespace(boxes=[BOXES[0]], scores=[0.9], labels=[0])]
    save_detections(path := tmp_path / "d.json", [labels.images[0].path], ["zebra"], found)
    with pytest.raises(InputError, match=r"none of its classes \(zebra\)"):
        load_detections(path, labels)
    results = load_detections(path, labels, class_mapping={})
    assert (len(results), results.class_mapping) == (0, {"zebra": None})
