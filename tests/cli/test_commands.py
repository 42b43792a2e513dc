import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detviz
from detviz.cli.app import main
from detviz.paths import RESOURCES

SAMPLES, WEIGHTS = RESOURCES / "samples", RESOURCES / "weights"
FIXTURES = Path(__file__).parents[1] / "fixtures"
MAIN = Path(__file__).parents[2] / "main.py"


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capsys.readouterr()


def test_detect_writes_what_the_python_interface_gives(capsys, tmp_path, detector_named):
    code, out, _ = run(
        capsys,
        "detect",
        SAMPLES / "cat.jpg",
        "--score-floor",
        0.2,
        "--nms-iou",
        0.8,
        "--device",
        "cpu",
        "--out",
        tmp_path / "a.json",
    )
    assert (code, out) == (0, "")
    written = json.loads((tmp_path / "a.json").read_text())
    found = detector_named("faster-rcnn").trace(SAMPLES / "cat.jpg").replay(score_floor=0.2, nms_iou=0.8).detections
    np.testing.assert_allclose([each["score"] for each in written["annotations"]], found.scores, atol=1e-6)
    np.testing.assert_allclose([each["bbox"][:2] for each in written["annotations"]], found.boxes[:, :2], atol=1e-3)
    names = {category["id"]: category["name"] for category in written["categories"]}
    assert names[written["annotations"][0]["category_id"]] == "cat"


def test_detect_replaces_detections_and_never_labels(capsys, tmp_path):
    labels = '{"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": []}'
    (out := tmp_path / "a.json").write_text(labels)
    arguments = "detect", SAMPLES / "cat.jpg", "--device", "cpu", "--out", out
    code, _, error = run(capsys, *arguments)
    assert (code, out.read_text()) == (2, labels) and "a.json: holds COCO labels" in error
    assert "--force" in error
    assert run(capsys, *arguments, "--force")[0] == 0 and json.loads(out.read_text())["annotations"]
    assert run(capsys, *arguments, "--score-floor", 1)[0] == 0 and not json.loads(out.read_text())["annotations"]


@pytest.mark.parametrize("name", ["cat.jpg", "fcos.safetensors", "resnet18.safetensors"])
def test_force_does_not_replace_what_the_run_reads(capsys, tmp_path, name):
    for file in (SAMPLES / "cat.jpg", WEIGHTS / "fcos.safetensors", WEIGHTS / "resnet18.safetensors"):
        shutil.copy(file, tmp_path)
    model = tmp_path / "fcos.safetensors"
    code, _, error = run(capsys, "detect", tmp_path, "--model", model, "--out", tmp_path / name, "--force")
    assert code == 2 and f"{name}: " in error and "is one of the files being read" in error


def test_a_photo_too_thin_for_the_model_is_named(tmp_path, detector_named):
    Image.new("RGB", (2, 4000)).save(tmp_path / "thin.png")
    with pytest.raises(detviz.InputError, match=r"thin\.png: at 2×4000 it is too thin"):
        detector_named("faster-rcnn").trace(tmp_path / "thin.png")


def test_models_lists_the_catalogue(capsys):
    code, out, _ = run(capsys, "models")
    assert code == 0
    assert {"rcnn", "fast-rcnn", "faster-rcnn", "retinanet", "fcos", "fcos_resnet50_fpn"} <= set(out.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--detections", "a.json", "--detections", "b.json"], "--detections takes one value, but was given 2 times"),
        (["eval", "--labels", "l", "--detections=a", "--detections", "b"], "--detections takes one value"),
        (["detect", SAMPLES, "--out", "x.json", "--model", "fcos", "--model", "rcnn"], "--model takes one value"),
        (["train", "fcos", "--labels", "a", "--labels", "b", "--out", "x"], "--labels takes one value"),
        (["missing.jpg"], "missing.jpg: No such file"),
        (["--stage", "nowhere"], "nowhere: no such stage"),
        (["detect", MAIN, "--out", "x.json"], "main.py: cannot be read as a photo"),
        (["detect", SAMPLES, "--model", "yolo", "--out", "x.json"], "yolo: no such model"),
        (["detect", SAMPLES / "cat.jpg", "--out", SAMPLES / "cat.jpg"], "one of the files being read"),
        (["detect", SAMPLES, "--model", "yolo", "--out", MAIN / "in" / "x.json"], "x.json: "),
        (["eval", "--labels", "x" * 300, "--model", "fcos"], "xxx: "),
        (["detect", "\x1b[2J.jpg", "--out", "x.json"], "\\x1b[2J.jpg: No such file"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(capsys, arguments, message):
    code, out, error = run(capsys, *arguments)
    assert (code, out) == (2, "")
    assert message in error


EVAL = ["eval", "--labels", SAMPLES / "labels.json", "--detections", FIXTURES / "released" / "exports" / "detect.json"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["models"], ["--version"], ["--help"], EVAL, [*EVAL, "--json"]])
def test_a_full_or_closed_standard_output_ends_without_a_traceback(arguments):
    def end(stdout):
        ended = subprocess.run(
            [sys.executable, MAIN, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120
        )
        return ended.returncode, [line for line in ended.stderr.splitlines() if not line.startswith("Note:")]

    with Path("/dev/full").open("w") as full:
        assert end(full) == (2, ["detviz: The output cannot be written: No space left on device."])
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as abandoned:
        assert end(abandoned) == (1, [])


def test_a_screenshot_needs_no_display(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    command = [sys.executable, MAIN, SAMPLES / "cat.jpg", "--stage", "roi", "--screenshot", tmp_path / "window.png"]
    subprocess.run(command, check=True, timeout=200, env=environment | {"XDG_CACHE_HOME": str(tmp_path)})
    picture = Image.open(tmp_path / "window.png")
    assert picture.size == (1280, 720)
    assert len(picture.getcolors(1 << 24)) > 5000


def test_show_takes_a_loaded_detector(qapp, tmp_path, detector_named):
    window = detviz.show(SAMPLES, detector=detector_named("fcos"), stage="points", screenshot=tmp_path / "window.png")
    assert (window.workspace.model.title, window.explorer.stage) == ("FCOS", "points")
    with pytest.raises(detviz.InputError, match="roi: this detector has no such stage"):
        detviz.show(SAMPLES, detector=detector_named("fcos"), stage="roi", screenshot=tmp_path / "window.png")


def test_the_window_opens_without_torch():
    code = (
        "import sys, detviz.cli.app, detviz.ui.shell.window; sys.exit('torch' in sys.modules or 'cv2' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
