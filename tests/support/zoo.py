"""A mirror of the zoo's layout on a local HTTP server."""

import functools
import hashlib
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Mirror:
    def __init__(self, root):
        self.root, self.index, self.entries, self.requests, self.url = root, root / "index.json", [], [], None
        (root / "models").mkdir(parents=True)

    def add(self, name, folder):
        archive = self.root / "models" / f"{name}.tar.gz"
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(folder, arcname=f"inner/{name}")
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

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            mirror.requests.append(self.path)

        def log_error(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root)) as server:
        mirror.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield mirror
        server.shutdown()
