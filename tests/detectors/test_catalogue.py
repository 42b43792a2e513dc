"""The table of torchvision's detectors, and their download from a server on the loopback interface."""

import hashlib
import inspect
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from torchvision import models

from detviz import InputError
from detviz.detectors.catalogue import BUNDLED_CLASSES, TORCHVISION, Pretrained, is_checkpoint
from detviz.detectors.download import fetch
from detviz.errors import Cancelled

CONTENT = bytes(range(256)) * 4096
ENTRY = replace(
    TORCHVISION["fcos_resnet50_fpn"], file_name=f"model-{hashlib.sha256(CONTENT).hexdigest()[:8]}.pth", megabytes=1
)


def test_the_table_is_torchvisions():
    builders = models.list_models(models.detection, include=["fasterrcnn*", "maskrcnn*", "retinanet*", "fcos*", "ssd*"])
    assert sorted(TORCHVISION) == builders
    for name, entry in TORCHVISION.items():
        weights = models.get_model_weights(name).DEFAULT
        assert (entry.url, entry.megabytes) == (weights.url, weights.meta["_file_size"])
        assert entry.box_ap == weights.meta["_metrics"]["COCO-val2017"]["box_map"]
        assert (entry.norm_eps == 0) == (
            "overwrite_eps(model, 0.0)" in inspect.getsource(models.get_model_builder(name))
        )


@pytest.mark.parametrize("variable", [None, "TORCH_HOME", "XDG_CACHE_HOME", "set_dir"])
def test_the_cache_is_torchs(variable, tmp_path, monkeypatch):
    monkeypatch.delenv("TORCH_HOME", raising=False)
    if variable == "set_dir":
        monkeypatch.setattr(torch.hub, "_hub_dir", None)
        torch.hub.set_dir(tmp_path)
    elif variable:
        monkeypatch.setenv(variable, str(tmp_path))
    assert ENTRY.path.parent.parent == type(tmp_path)(torch.hub.get_dir())


def test_checkpoints_are_known_by_suffix():
    assert all(map(is_checkpoint, ["a.pth", "b.PT", "c.ckpt", "d.e.safetensors"]))
    assert not any(map(is_checkpoint, ["a.jpg", "pth", "a.pth.detviz.json"]))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_arguments): ...


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.requests = 200, CONTENT, 0
        server.handle_error = lambda *_: None  # a cancelled download hangs up
        monkeypatch.setenv("TORCH_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(Pretrained, "url", f"http://127.0.0.1:{server.server_port}/model.pth")
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join(30)


def test_a_download_reports_progress_and_happens_once(server):
    shares = []
    assert not ENTRY.downloaded
    assert fetch(ENTRY, shares.append).read_bytes() == CONTENT
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1
    assert ENTRY.downloaded
    assert [fetch(ENTRY)] == list(ENTRY.path.parent.iterdir())
    assert server.requests == 1


def test_cancelling_leaves_nothing(server):
    def cancel(_share):
        raise Cancelled

    with pytest.raises(Cancelled):
        fetch(ENTRY, cancel)
    assert not list(ENTRY.path.parent.iterdir())


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [(200, CONTENT[::-1], "SHA-256"), (200, CONTENT[:999], "cut short"), (404, b"", "404"), (None, b"", "no network")],
    ids=["altered", "short", "missing", "offline"],
)
def test_a_failed_download_leaves_nothing_and_says_where_the_file_goes(status, body, cause, server):
    server.status, server.body = status, body
    if status is None:
        server.shutdown()
        server.server_close()
    with pytest.raises(InputError, match=cause) as caught:
        fetch(ENTRY)
    assert str(ENTRY.path) in str(caught.value)
    assert ENTRY.url in str(caught.value)
    assert not list(ENTRY.path.parent.iterdir())


def test_the_bundled_classes_are_those_of_the_weights(detector_named):
    assert detector_named("fcos").info.class_names[-20:] == BUNDLED_CLASSES
