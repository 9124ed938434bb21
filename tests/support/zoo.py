"""A mirror of the zoo's layout on a local HTTP server, which can be made to misbehave."""

import hashlib
import json
import tarfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse


class Mirror:
    def __init__(self, root):
        self.root, self.index, self.entries, self.url = root, root / "index.json", [], None
        self.requests, self.headers = [], []
        self.faults = []  # one for each coming request: a status with headers, or the bytes to send before a cut
        self.before_reply = lambda path: None
        self.ranges = True
        (root / "models").mkdir(parents=True)

    def add(self, name, folder, arcname=None):
        archive = self.root / "models" / f"{name}.tar.gz"
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(folder, arcname=arcname or f"inner/{name}")
        content = archive.read_bytes()
        facts = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest(), "opset": 17}
        self.entries.append({"name": name, "path": f"models/{archive.name}", **facts})
        self.index.write_text(json.dumps({"format": 1, "models": self.entries}))
        return archive

    @property
    def env(self):
        return {"MODELTESTS_ZOO_INDEX": self.index, "MODELTESTS_MIRROR": self.url, "no_proxy": "127.0.0.1"}


@contextmanager
def serve(root):
    mirror = Mirror(root)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mirror.requests.append(self.path)
            mirror.headers.append(self.headers)
            mirror.before_reply(self.path)
            fault = mirror.faults.pop(0) if mirror.faults else None
            path = root / urlparse(self.path).path.lstrip("/")  # as a proxy, it is given the whole URL
            if isinstance(fault, tuple) or not path.is_file():
                return self.reply(*(fault or (404, {})), b"")
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if mirror.ranges else 0
            return self.reply(206 if start else 200, {}, path.read_bytes()[start:], fault)

        def reply(self, status, headers, content, cut=None):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(content[:cut])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mirror.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield mirror
        server.shutdown()
