import io
import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from detviz.datasets.outputs import Output, check_output, write_output
from detviz.detectors.assumptions import Assumptions, path_beside
from detviz.errors import InputError, Occupied
from detviz.paths import RESOURCES

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
OWN = {
    RELEASED / "exports" / "detect.json": Output.DETECTIONS,
    RELEASED / "exports" / "nothing-found.json": Output.DETECTIONS,
    RELEASED / "exports" / "from-a-file.json": Output.DETECTIONS,
    RELEASED / "exports" / "figures.csv": Output.METRICS,
    RELEASED / "exports" / "view.svg": Output.VIEW,
    RESOURCES / "weights" / "fcos.safetensors": Output.WEIGHTS,
    RESOURCES / "weights" / "resnet18.safetensors": Output.BACKBONE,
}


def picture(kind):
    Image.new("RGB", (4, 4)).save(content := io.BytesIO(), kind)
    return content.getvalue()


def coco(*annotations, **stamp):
    return json.dumps({**stamp, "images": [], "annotations": annotations}).encode()


STAMP = {"info": {"description": "Written by detviz"}, "detviz": {"version": 1}}
FOREIGN = {
    "data.yaml": (b"names: [cat]", "a YAML file"),
    "best.pth": (b"PK\3\4", "a checkpoint"),
    "a.png": (picture("PNG"), "a photo"),
    "a.gif": (picture("GIF"), "a photo"),
    "a.svg": (b'<?xml version="1.0"?><svg><title>mine</title></svg>', "a drawing"),
    "labels.csv": (b"filename,class,xmin\n", "a table"),
    "background.txt": (b"", "a text file"),
    "notes.txt": (b'detviz view, detviz screenshot, {"detviz": {}}', "a text file"),
    "labels.json": (coco({"id": 1}), "COCO labels"),
    "stamped.json": (coco({"id": 1}, **STAMP), "COCO labels"),
    "stamped-empty.json": (coco(**STAMP), "COCO labels"),
    "corrected.json": (coco({"score": 0.5}, {"id": 2}, **STAMP), "COCO labels"),
    "cut.json": (coco({"score": 0.5}, **STAMP)[:-3], "a JSON file"),
    "wide.json": (coco({"id": 1}).decode().encode("utf-16"), "a JSON file"),
    "of-another-tool.json": (coco({"score": 0.5}), "a JSON file"),
    "results.json": (b'[{"score": 0.5}]', "a JSON file"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_no_output_replaces_a_foreign_file(name, tmp_path):
    content, kind = FOREIGN[name]
    (path := tmp_path / name).write_bytes(content)
    for output in Output:
        with pytest.raises(Occupied, match=f"{name}: (is|holds) {kind}"):
            write_output(path, output, b"new")
        check_output(path, output, force=True)
    assert path.read_bytes() == content


@pytest.mark.parametrize("path", OWN, ids=lambda path: path.name)
def test_an_earlier_output_gives_way_to_its_own_kind_alone(path):
    check_output(path, OWN[path])
    for other in set(Output) - {OWN[path]}:
        with pytest.raises(Occupied):
            check_output(path, other)


def test_an_input_is_kept_under_any_name_and_even_by_force(tmp_path):
    source = Path(shutil.copy(RELEASED / "exports" / "detect.json", tmp_path))
    (tmp_path / "link.json").symlink_to(source)
    with pytest.raises(InputError, match="one of the files being read"):
        check_output(tmp_path / "link.json", Output.DETECTIONS, [tmp_path / "gone", source], force=True)


def test_a_placeholder_and_a_pipe_are_written(tmp_path):
    (empty := tmp_path / "tmp.json").touch()
    write_output(empty, Output.DETECTIONS, b"new")
    assert empty.read_bytes() == b"new"
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        write_output(Path(f"/dev/fd/{writing}"), Output.DETECTIONS, b"new")
        os.close(writing)
        assert pipe.read() == b"new"


@pytest.mark.parametrize("content", ['{"format": 2}', '{"annotations": []}', '{"class_names": ["cat",]}'])
def test_assumptions_do_not_replace_a_file_that_they_cannot_read(content, tmp_path):
    (beside := path_beside(tmp_path / "best.pth")).write_text(content)
    with pytest.raises(InputError, match=r"best\.pth\.detviz\.json"):
        Assumptions.usual("fcos_resnet50_fpn").save(tmp_path / "best.pth")
    assert beside.read_text() == content
