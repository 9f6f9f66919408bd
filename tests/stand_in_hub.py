"""A server that answers as Hugging Face's does, to its own client."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        body = self.answer()
        if "/resolve/" in self.path:
            self.server.gate.wait(60)
            body = body[: len(body) // 2] if self.server.broken else body
        self.wfile.write(body)

    def answer(self):
        self.server.requests.append(self.path)
        repository = (
            re.split("/tree/|/resolve/", self.path)[0].removeprefix("/api").removeprefix("/models").removeprefix("/")
        )
        files, start = (
            self.server.files.get(repository, {}),
            int(self.headers.get("Range", "bytes=0-")[6:].split("-")[0]),
        )
        if "/tree/" in self.path:
            body = json.dumps(
                [{"type": "file", "path": name, "size": len(b), "oid": "0"} for name, b in files.items()]
            ).encode()
        else:
            body = files.get(self.path.split("/resolve/")[-1].partition("/")[2].replace("%2F", "/"))
        if body is None or (self.server.broken and start):
            self.send_error(404)
            return b""
        self.send_response(206 if start else 200)
        for header in (
            ("ETag", hashlib.sha1(body).hexdigest()),
            ("X-Repo-Commit", "a" * 40),
            ("Content-Length", len(body) - start),
        ):
            self.send_header(*header)
        self.end_headers()
        return body[start:]


@contextmanager
def serving(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as local:
        local.broken, local.gate = False, threading.Event()
        local.gate.set()
        local.files, local.requests = {}, []
        threading.Thread(target=local.serve_forever, daemon=True).start()
        address, constants = f"http://127.0.0.1:{local.server_port}", huggingface_hub.constants
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield local
        local.gate.set()
        local.shutdown()
