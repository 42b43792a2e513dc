"""Transformers models from a folder, and by name from a Hub of our own on the loopback interface."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file
from seeded_transformers import WORDS, assert_replays, outputs_of, seeded

from detviz import InputError, load_detector
from detviz.cli.app import main
from detviz.detectors.huggingface.download import fetch
from detviz.detectors.huggingface.files import cached_folder, is_hub_name
from detviz.errors import Cancelled

PIXELS = np.random.default_rng(0).integers(256, size=(90, 140, 3), dtype=np.uint8)
COMMIT = "c" * 40


@pytest.fixture
def offline(monkeypatch):
    """Libraries may swallow a refusal, so attempts are counted."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not attempts


@pytest.fixture
def saved(tmp_path):
    def saved(kind, **changes):
        for part in seeded(kind):
            part.save_pretrained(folder := tmp_path / kind)
        config = json.loads((folder / "config.json").read_text()) | changes
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return saved


@pytest.mark.parametrize("kind", ["detr-timm", "detr-padded", "d-fine", "rf-detr", "yolos", "owl-vit"])
def test_a_folder_gives_the_models_own_boxes_with_no_request(kind, saved, offline, capfd):
    folder, (model, processor), prompt = saved(kind), seeded(kind), WORDS if kind == "owl-vit" else None
    capfd.readouterr()
    detector = load_detector(folder, "cpu", prompt=prompt)
    assert capfd.readouterr() == ("", "") and not detector.notes
    assert_replays(detector.trace(PIXELS), outputs_of(model, processor, PIXELS, prompt), processor, [0.0])
    assert detector.fingerprint == load_detector(folder / "model.safetensors", "cpu", prompt=prompt).fingerprint
    assert isinstance(detector.fingerprint, str)


def test_a_timm_backbone_as_transformers_4_named_it_needs_no_request(saved, offline):
    old = {"backbone_config": None, "backbone": "test_resnet", "use_timm_backbone": True}
    old |= {"use_pretrained_backbone": True, "backbone_kwargs": {"in_chans": 3, "out_indices": [1, 2, 3, 4]}}
    model, processor = seeded("detr-timm")
    trace = load_detector(saved("detr-timm", **old), "cpu").trace(PIXELS)
    assert_replays(trace, outputs_of(model, processor, PIXELS), processor, [0.0])


def test_a_folders_code_and_kernels_are_left_alone(saved, offline):
    names = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    folder = saved("detr", auto_map=names, attn_implementation="someone/kernel", _attn_implementation="someone/kernel")
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    assert load_detector(folder, "cpu").trace(PIXELS).queries.looks
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"backbone_config": None, "backbone": "someone/resnet", "use_timm_backbone": False},
            "only names its backbone",
        ),
        ({"backbone_config": {"model_type": "timm_backbone", "backbone": "hf-hub:a/b"}}, "only names its backbone"),
        ({"model_type": "bert"}, "of type 'bert'.*--detections"),
        ({"model_type": None}, "model_type"),
        ({"decoder_layers": 4}, "layers.3.* is missing"),
        ({"id2label": {"0": "cat"}}, "class_labels_classifier.* of another shape"),
        ({"d_model": "wide"}, "cannot read it"),
        ({"quantization_config": {}}, "quantised"),
    ],
)
def test_a_configuration_that_does_not_fit_gets_a_message(changes, message, saved, offline):
    with pytest.raises(InputError, match=message):
        load_detector(saved("detr", **changes), "cpu")


def test_damaged_and_missing_files_get_a_message(saved, offline):
    folder = saved("detr")
    (folder / "preprocessor_config.json").unlink()
    assert "assumes DetrImageProcessor's defaults" in load_detector(folder, "cpu").notes[0]
    weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(weights | {"class_labels_classifier.bias": torch.full((4,), torch.nan)}, folder / "model.safetensors")
    with pytest.raises(InputError, match="not finite"):
        load_detector(folder, "cpu")
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot read it"):
        load_detector(folder, "cpu")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": shutil.which}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot read it"):
        load_detector(folder, "cpu")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "config.json").write_text((folder / "config.json").read_text(), "utf-8-sig")
    assert load_detector(folder, "cpu").info.class_names == ("cat", "dog", "person")
    (folder / "config.json").write_text("{")
    with pytest.raises(InputError, match="not valid JSON"):
        load_detector(folder, "cpu")


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch, offline):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert is_hub_name("someone/model-v1.5")
    for path in ("runs/bset", "weights/best.pt", "./a/b", "../a", "a/b/c", tmp_path / "a" / "b"):
        with pytest.raises(InputError, match="no such model or file"):
            load_detector(path)


def test_without_transformers_the_extra_is_named(saved, monkeypatch, offline):
    monkeypatch.setattr("detviz.detectors.huggingface.files.find_spec", lambda _: None)
    for model in (saved("detr"), "someone/model"):
        with pytest.raises(InputError, match=r"detviz\[transformers\]"):
            load_detector(model)


def test_the_commands_take_a_prompt(saved, tmp_path, capsys, offline):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    folder, photos = saved("owl-vit"), tmp_path / "photos"
    photos.mkdir()
    Image.fromarray(PIXELS).save(photos / "a.png")
    assert (
        run("detect", photos, "--model", folder, "--prompt", "a hat, ladder", "--out", tmp_path / "found.json")[0] == 0
    )
    found = json.loads((tmp_path / "found.json").read_text())
    assert [category["name"] for category in found["categories"]] == ["a hat", "ladder"]
    best = {name: found["annotations"][0][name] for name in ("id", "image_id", "category_id", "bbox")}
    (photos / "labels.json").write_text(
        json.dumps({"images": found["images"], "categories": found["categories"], "annotations": [best]})
    )
    code, out, err = run("eval", "--labels", photos, "--model", folder, "--prompt", "ladder,a hat", "--json")
    assert code == 0 and json.loads(out)["mAP"] > 0.9, err
    name = next(each["name"] for each in found["categories"] if each["id"] == best["category_id"])
    assert f"Looking for {name}." in run("explain", photos, "--model", folder)[2]
    code, _, err = run("detect", photos, "--model", saved("detr"), "--prompt", "hat", "--out", tmp_path / "other.json")
    assert code == 2 and "takes no prompt" in err


@pytest.fixture
def hub(saved, tmp_path, monkeypatch):
    """Serves one model as `someone/model`, and lists the requests."""
    contents, requests = {file.name: file.read_bytes() for file in saved("detr").iterdir()}, []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            listing = [
                {"type": "file", "path": name, "size": len(each), "oid": COMMIT} for name, each in contents.items()
            ]
            body = contents.get(self.path.rpartition("/")[2], json.dumps(listing).encode())
            if "someone/model/" in self.path:
                self.send_response(200)
            else:
                body = b"{}"
                self.send_response(404)
                self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        template = constants.ENDPOINT + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1 << 15)
        yield contents, requests
        server.shutdown()


def test_a_name_is_downloaded_once_with_progress_and_can_be_cancelled(hub, tmp_path):
    (_, requests), shares = hub, []

    def cancel_half_way(share):
        if share > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        fetch("someone/model", cancel_half_way)
    assert cached_folder("someone/model") is None and not list(tmp_path.rglob("*.incomplete"))
    assert load_detector("someone/model", "cpu", progress=shares.append).info.title == "model"
    assert shares == sorted(shares) and len(set(shares)) > 4 and shares[-1] == 1
    requests.clear()
    load_detector("someone/model", "cpu")
    assert not requests


def test_an_unknown_name_or_kind_is_refused_before_any_weights(hub):
    contents, requests = hub
    with pytest.raises(InputError, match="has no model of this name"):
        load_detector("someone/other")
    contents["config.json"] = b'{"model_type": "grounding-dino"}'
    with pytest.raises(InputError, match="of type 'grounding-dino'"):
        load_detector("someone/model")
    assert not any("safetensors" in request for request in requests)
