"""The download of ImageNet's weights, from a server on the loopback interface."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

SCRIPT = """
import time
from detviz import InputError
from detviz.training.start import starting_networks

time.sleep = lambda _: None  # between the client's retries
try:
    starting_networks("imagenet", ["fcos"], ["cat"])
except InputError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Promises 1,000 bytes, and sends the server's `body` at most once."""

    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"Content-Length": "1000", "ETag": '"abc"', "X-Repo-Commit": "0" * 40}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.path.endswith(".safetensors"):
            self.wfile.write(self.server.body)
            self.server.body = b""

    def log_message(self, *_arguments): ...


@pytest.mark.parametrize(("sent", "message"), [(100, "cannot download timm/"), (1000, "damaged or cut short")])
def test_a_cut_or_damaged_download_ends_in_a_message(sent, message, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.body = bytes(sent)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        local = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "*"}
        others = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGINGFACE_"))}
        try:
            output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=others | local, text=True, timeout=120)
        finally:
            server.shutdown()
    assert message in output
