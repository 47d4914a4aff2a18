import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import errors

from harness.zoo import load_zoo
from harness.zoo.sources import remotes


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(remotes, "PAUSES_BEFORE_RETRY", (0, 0))


@pytest.fixture
def zoo_of(tmp_path):
    def write(text):
        path = tmp_path / "modelzoo.toml"
        path.write_text(text, encoding="utf-8")
        return load_zoo(path)

    return write


@pytest.fixture
def server(monkeypatch):
    """Serves `files` on loopback. `faults` are used up first, one a request: a status, or "cut"."""
    state = SimpleNamespace(files={}, faults=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            body = state.files.get(self.path.partition("?")[0])
            fault = state.faults.pop(0) if state.faults else None
            if body is None or isinstance(fault, int):
                return self.send_error(fault or 404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body[:10] if fault == "cut" else body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{listening.server_port}"
        yield state
        listening.shutdown()


class Hub:
    """Stands in for the two calls of the hub's client that reach the network."""

    def __init__(self):
        self.commits = {}
        self.main = None
        self.calls = 0
        self.is_up = True

    def push(self, files):
        self.main = f"{int(self.main or '0', 16) + 1:040x}"
        self.commits[self.main] = files
        return self.main

    def get_hf_file_metadata(self, url, **_):
        self._call()
        return SimpleNamespace(commit_hash=self.main)

    def hf_hub_download(self, repo, file, *, revision, local_dir, tqdm_class):
        self._call()
        response = httpx2.Response(404, request=httpx2.Request("GET", "http://127.0.0.1/"))
        if revision not in self.commits:
            raise errors.HfHubHTTPError("no such revision", response=response)
        if file not in self.commits[revision]:
            raise errors.RemoteEntryNotFoundError("no such file", response=response)
        data = self.commits[revision][file]
        with tqdm_class(total=len(data), name="huggingface_hub.http_get", disable=None) as bar:
            bar.update(len(data))
        path = Path(local_dir, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return str(path)

    def _call(self):
        self.calls += 1
        if not self.is_up:
            raise httpx2.ConnectError("no route")


@pytest.fixture
def hub(monkeypatch):
    hub = Hub()
    for name in ("get_hf_file_metadata", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, name, getattr(hub, name))
    return hub
