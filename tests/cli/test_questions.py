"""compare, audit and report, and the gates of eval."""

import json

import pytest
from label_scene import DETECTIONS, write_scene
from patches import write_patches
from toy_detectors import ColourDetector

from detviz.cli.app import expanded, main
from detviz.detectors import loading


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def files(tmp_path):
    """The labels, and two runs of one name, of which the second has lost the dog."""
    _, labels, old = write_scene(tmp_path, detections="old/found.json")
    (new := tmp_path / "new" / "found.json").parent.mkdir()
    new.write_text(json.dumps([*DETECTIONS[:3], DETECTIONS[3] | {"bbox": [300, 10, 50, 50]}]))
    return labels, old, new


@pytest.fixture
def colours(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "load_detector", lambda *_, **__: ColourDetector())
    return write_patches(tmp_path / "patches", 4)


def test_compare_names_what_was_lost_and_gates_on_the_drop(run, files):
    labels, old, new = files
    status, out, _ = run("compare", old, new, "--labels", labels, "--json")
    shown = json.loads(out)
    assert status == 0 and shown["names"] == ["old/found.json", "new/found.json"]
    assert shown["mAP"] == [
        json.loads(run("eval", "--labels", labels, "--detections", f, "--json")[1])["mAP"] for f in (old, new)
    ]
    assert shown["lost"] == [{"image": "b.png", "class": "dog", "box": [50, 50, 250, 250]}] and not shown["gained"]
    assert [each["box"] for each in shown["new_false_positives"]] == [[300, 10, 350, 60]]
    assert shown["per_class"]["dog"] == [0.5, 0] and shown["interval"][0] < 0
    gates = [(old, new, 0.2), (old, new, 0.3), (new, old, 0), (old, old, 0), (old, new, 2)]
    assert [run("compare", a, b, "--labels", labels, "--fail-if-drop", most)[0] for a, b, most in gates] == [
        1,
        0,
        0,
        0,
        2,
    ]


def test_eval_gives_the_operating_point_and_gates_on_the_map(run, files):
    command = "eval", "--labels", files[0], "--detections", files[1]
    shown = json.loads(run(*command, "--confidence", 0.5, "--json")[1])
    assert (shown["precision"], shown["recall"]) == pytest.approx((2 / 3, 2 / 3))
    assert (shown["errors"]["background"], shown["errors"]["missed"]) == (1, 1)
    assert "TP 2, FP 1, FN 1" in run(*command, "--confidence", 0.5)[1]
    assert [run(*command, "--fail-under", least)[0] for least in (shown["mAP"], 0.99, 50)] == [0, 1, 2]


@pytest.mark.parametrize("command", ["report", "compare"])
def test_a_page_replaces_only_an_earlier_page(run, files, tmp_path, command):
    labels, old, new = files
    start = ("report", "--detections", old) if command == "report" else ("compare", old, new)
    start += ("--labels", labels, "--out" if command == "report" else "--report")
    (other := tmp_path / "index.html").write_text("<html>mine")
    assert [run(*start, out)[0] for out in (tmp_path / "a.html", tmp_path / "a.html", other, labels)] == [0, 0, 2, 2]
    assert other.read_text() == "<html>mine" and str(tmp_path) not in (tmp_path / "a.html").read_text()
    assert run(*start, other, "--force")[0] == 0 and run(*start, labels, "--force")[0] == 2


def test_audit_and_explain_blame_a_wrong_label(run, files):
    labels, found, _ = files
    content = json.loads(labels.read_text())
    content["annotations"][3]["category_id"] = 2
    labels.write_text(json.dumps(content))
    first = json.loads(run("audit", "--labels", labels, "--detections", found, "--json")[1])[0]
    assert list(first) == ["image", "kind", "box", "score", "text"]
    assert (first["image"], first["kind"], first["box"]) == ("b.png", "class", [50, 50, 250, 250])
    assert "if every fix is right" in run("audit", "--labels", labels, "--detections", found)[1]
    *_, miss = json.loads(run("explain", labels.parent, "--detections", found, "--json")[1])
    assert miss["cause"] == "wrong-class" and "The label is suspect" in miss["text"]


def test_one_model_at_two_settings_with_labels_and_without(run, colours):
    command = "compare", "colours", "colours", "--confidence", 0.11, "--set-b", "max_detections=1"
    status, out, _ = run(*command, "--labels", colours, "--iou", 0.3)
    assert status == 0 and "B: colours max_detections=1" in out and "first differ at the detection limit" in out
    differences = json.loads(run(*command, "--images", colours, "--json")[1])["differences"]
    assert {each["step"] for each in differences} == {"the detection limit"}
    for setting, cause in ("nms_iou=high", "nms_iou cannot be 'high'"), ("depth=3", "no setting 'depth'"):
        assert cause in run(*command, "--set-a", setting, "--labels", colours)[2]


def test_patterns_and_the_home_folder_are_spelt_out_for_windows(tmp_path, monkeypatch):
    photos, *_ = write_scene(tmp_path, "my [photos]")
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    assert expanded("~/my [photos]/*.png") == [str(photos / "a.png"), str(photos / "b.png")]
    assert [expanded(text) for text in ("*.none", "a cat, a dog")] == [["*.none"], ["a cat, a dog"]]
