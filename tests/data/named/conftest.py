import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from torch_geometric import datasets

from d2gcn_pl.data.named import catalogue


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (body := self.server.files.get(self.path)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        if self.server.sends_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="package")
def loopback():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def server(loopback, monkeypatch):
    """A local server that stands in for every host, so that no test can reach a real one."""
    vars(loopback).update(files={}, requests=[], sends_length=True, cut_at=None)
    url = f"http://127.0.0.1:{loopback.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for loader in ("Planetoid", "Amazon", "Coauthor", "HeterophilousGraphDataset"):
        monkeypatch.setattr(getattr(datasets, loader), "url", url)
    monkeypatch.setattr(datasets.CitationFull, "url", url + "/{}.npz")
    monkeypatch.setattr(datasets.Reddit, "url", url + "/reddit.zip")
    monkeypatch.setattr(catalogue, "OGB_URL", url)
    monkeypatch.setattr(catalogue, "DRIVE_URL", url + "/drive")
    return loopback
