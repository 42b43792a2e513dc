import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from detviz.cli import evaluate as command
from detviz.cli.app import main
from detviz.datasets.coco_writer import save_detections
from detviz.datasets.load import load_detections, load_labels
from detviz.evaluation.report import evaluate


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["eval", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def root(tmp_path):
    for split in "train", "val":
        for kind in "images", "labels":
            (tmp_path / "set" / kind / split).mkdir(parents=True)
        Image.new("RGB", (100, 100)).save(tmp_path / f"set/images/{split}/{split}1.jpg")
        (tmp_path / f"set/labels/{split}/{split}1.txt").write_text("0 .5 .5 .2 .2\n1 .2 .2 .2 .2")
    (tmp_path / "set/data.yaml").write_text("names: ['[bold]cat', dog]")
    return tmp_path / "set"


def test_json_has_the_fixed_members(run, data):
    folder = data / "cocoapi-100"
    status, out, _ = run("--labels", folder / "labels.json", "--detections", folder / "detections.json", "--json")
    report = json.loads(out)
    assert (status, len(report["stats"]), len(report["per_class"])) == (0, 12, 70)
    assert report["mAP"] == pytest.approx(0.504581, abs=1e-6)


def test_detections_on_one_split_are_scored_on_it(run, root, tmp_path):
    (tmp_path / "val1.txt").write_text("0 .5 .5 .2 .2 .9")
    status, out, err = run("--labels", root, "--detections", tmp_path / "val1.txt", "--protocol", "voc")
    assert status == 0 and "[bold]cat" in out and "mAP 0.5000 (voc, IoU 0.5)" in out
    assert "Scored only the split val" in err and "count as missed" not in err
    labels = load_labels(root)
    results = load_detections(tmp_path / "val1.txt", labels)
    assert evaluate(labels, results, "voc").mean_ap == 0.5
    assert evaluate(labels.split("all"), results, "voc").mean_ap == 0.25


def test_a_named_split_settles_names_that_two_splits_share(run, root, tmp_path):
    for path in list(root.glob("*/*/*1.*")):
        path.rename(path.with_stem("1"))
    (tmp_path / "1.txt").write_text("0 .5 .5 .2 .2 .9")
    arguments = "--labels", root, "--detections", tmp_path / "1.txt", "--protocol", "voc"
    assert "could be any of 2 labelled photos" in run(*arguments)[2]
    status, out, err = run(*arguments, "--split", "val")
    assert status == 0 and "mAP 0.5000" in out and "split val: 1 of 2 images" in err


def test_a_model_scores_as_its_saved_detections_do(run, root, tmp_path, monkeypatch):
    def detect_images(photos, *_, **__):
        found = SimpleNamespace(boxes=np.float32([[40.3, 41.7, 60.1, 62]]), scores=np.float32([0.3]), labels=[1])
        return ("__background__", "[bold]cat"), [found] * len(photos)

    monkeypatch.setattr(command, "detect_images", detect_images)
    monkeypatch.setattr(command, "load_model", lambda *_: SimpleNamespace(assumptions=None))
    photos = sorted(root.rglob("*.jpg"))
    save_detections(tmp_path / "d.json", photos, *detect_images(photos))
    direct = run("--labels", root, "--model", "any", "--json")
    assert direct == run("--labels", root, "--detections", tmp_path / "d.json", "--json")
    assert json.loads(direct[1])["left_out"] == ["dog"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either"),
        (["--detections", "gone.json"], "gone.json: No such"),
        (["--model", "m", "--split", "x"], "train, val"),
    ],
)
def test_bad_input_exits_with_status_2(run, root, arguments, message):
    status, out, err = run("--labels", root, *arguments)
    assert (status, out) == (2, "") and message in err
