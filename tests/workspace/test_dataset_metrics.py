import csv
from dataclasses import replace

import numpy as np
import pytest
from coco_cases import random_case, write_case

import detviz
from detviz.errors import InputError
from detviz.evaluation.class_table import ClassTable, cap_for_all, class_boxes, confused_first, outcomes_in
from detviz.evaluation.matching import match
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.scoring import Scoring
from detviz.workspace.dataset.analysis import staircase
from detviz.workspace.dataset.metrics_csv import write_metrics
from detviz.workspace.dataset.photo_order import PhotoOrder, Sorting
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.photo_filter import PhotoFilter


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    paths = write_case(tmp_path_factory.mktemp("case"), *random_case(1, 30, 8, 5, 20, score_digits=2))
    labels = detviz.load_labels(paths[0])
    return labels, detviz.load_detections(paths[1], labels)


def metrics_of(labels, results, protocol="coco", cap=None):
    return Metrics.of(labels, results, Scoring(protocol, 0.5, cap))


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {tuple(line[:3]): line[3] for line in csv.reader(file)}


@pytest.mark.parametrize("confidence", [0.0, 0.31, 2.0])
def test_every_count_is_the_number_of_its_boxes(case, confidence):
    metrics = metrics_of(*case)
    table = ClassTable.of(metrics, confidence)
    for number in table.numbers:
        point = metrics.curves.of_class(number).at(confidence)
        for name in ("objects", "hits", "false alarms", "misses"):
            rows = class_boxes(metrics.matches, number, outcomes_in(name), confidence)
            assert len(rows.detections) == table.columns[name][number] == getattr(point, name.replace(" ", "_"))
            assert (case[1].classes[rows.detections[rows.detections >= 0]] == number).all()
        assert np.nan_to_num(table.columns["F1"][number]) == pytest.approx(point.f1)


def test_the_staircase_has_the_area_of_the_all_points_ap(case):
    metrics = metrics_of(*case, "voc")
    for number in np.flatnonzero(metrics.matches.objects_per_class):
        recall, precision = staircase(curve := metrics.curves.of_class(number), 1000)
        assert np.trapezoid(precision, recall) == pytest.approx(curve.ap)


def test_the_worst_pairs_come_first():
    counts = np.diag([5, 9, 1, 1, 7, 0])
    counts[3, 0], counts[2, 3], counts[1, 5] = 4, 2, 50
    assert confused_first(counts).tolist() == [3, 0, 2, 1, 4]


def test_the_cap_for_all_is_the_lowest_that_cuts_nothing(case):
    cap = cap_for_all(metrics_of(*case).matches)
    assert not metrics_of(*case, cap=cap).matches.notes
    assert metrics_of(*case, cap=cap - 1).matches.notes


def test_photos_are_filtered_and_sorted_whatever_the_order_of_their_labels(case):
    labels = replace(case[0], splits={"val": np.arange(10, 25)})
    dataset, metrics, order = Dataset(labels.images[::-1], labels), metrics_of(labels, case[1]), PhotoOrder()
    order.sorting = Sorting.ERRORS
    images = 29 - order.of(dataset, PhotoFilter(class_name=labels.class_names[2], split="val"), metrics, 0.3)
    assert set(images) == set(labels.image_index[labels.classes == 2]) & set(range(10, 25))
    errors = [sum(metrics.tally(key, 0.3)[1:]) for key in map(list(metrics.image_of).__getitem__, images)]
    assert errors == sorted(errors, reverse=True) and errors[0] > errors[-1]


def test_the_csv_holds_the_published_figures(data, tmp_path):
    labels = detviz.load_labels(data / "cocoapi-100/labels.json")
    metrics = metrics_of(labels, detviz.load_detections(data / "cocoapi-100/detections.json", labels))
    write_metrics(tmp_path / "figures.csv", metrics, 0.5)
    lines = read_csv(tmp_path / "figures.csv")
    assert float(lines["coco", "", "AP"]) == pytest.approx(0.504581, abs=1e-6)
    assert float(lines["coco", "", "AR large"]) == pytest.approx(0.564291, abs=1e-6)
    aps = [float(value) for (section, _, name), value in lines.items() if (section, name) == ("class", "AP")]
    assert np.mean(aps) == pytest.approx(0.696973, abs=1e-6)
    cells = {key: int(value) for key, value in lines.items() if key[0] == "confusion" and key[1] != "(background)"}
    assert sum(cells.values()) == int(lines["overall", "", "objects"])


def test_names_stay_text_in_the_csv(case, tmp_path):
    names = ("=1+1", "-x", "@SUM(A1)", "007", "\t+1", 'a,"b"\nc', "고양이", "TRUE")
    write_metrics(
        tmp_path / "out.csv", metrics_of(replace(case[0], class_names=names), case[1]), 0.3, None, {"a": "=b"}
    )
    lines = read_csv(tmp_path / "out.csv")
    written = {"'=1+1", "'-x", "'@SUM(A1)", "'007", "'\t+1", 'a,"b"\nc', "고양이", "'TRUE"}
    assert {name for section, name, _ in lines if section == "class"} == written
    assert {name for section, _, name in lines if section == "confusion"} <= written | {"(background)"}
    assert lines["setting", "", "a"] == "'=b"


def test_a_failed_export_leaves_the_old_file(case, tmp_path):
    (out := tmp_path / "out.csv").write_text("old")
    with pytest.raises(InputError, match="no objects"):
        write_metrics(out, metrics_of(case[0].take(np.zeros(0, int)), case[1]), 0.5)
    assert out.read_text() == "old"


@pytest.mark.parametrize("seed", range(4))
def test_matching_again_equals_matching_afresh(seed, tmp_path):
    paths = write_case(tmp_path, *random_case(seed, 12, 3, 8, 40, grid=4, score_digits=1))
    labels = detviz.load_labels(paths[0])
    results = replace(detviz.load_detections(paths[1], labels), lacking_classes=(1,) * (seed % 2))
    again = None
    for protocol, cap in (("coco", None), ("coco", 5), ("voc", None)):
        for iou in np.random.default_rng(seed).permutation([0.05, 0.3, 0.5, 0.75, 1]):
            again, afresh = (match(labels, results, protocol, iou, cap, after=each) for each in (again, None))
            for name in ("outcome", "object", "iou", "taken_by", "counted", "notes", "ranked_outcomes"):
                np.testing.assert_equal(getattr(again, name), getattr(afresh, name))
