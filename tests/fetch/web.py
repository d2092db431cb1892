"""A loopback server that can misbehave, and archives for it to serve."""

import hashlib
import io
import json
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: It does not compress, so an archive of it can be cut anywhere.
TABLE = random.Random(1).randbytes(200_000)


def entry(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def link(name, target):
    return entry(name, tarfile.SYMTYPE, target)


def tar(*entries, mode="w:gz"):
    """Pack entries, each a `TarInfo` or a pair of name and content."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for each in entries:
            if isinstance(each, tarfile.TarInfo):
                archive.addfile(each)
            else:
                info = tarfile.TarInfo(each[0])
                info.size = len(each[1])
                archive.addfile(info, io.BytesIO(each[1]))
    return stream.getvalue()


def theory(table=TABLE, *more):
    return tar(("top/fastkernel/A.pineappl.lz4", table), *more)


def pdf_set(name):
    return tar((f"{name}/{name}.info", b"info"), (f"{name}/{name}_0000.dat", b"central"))


class Web(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        #: By path: the content, or a status.
        self.files = {}
        #: The path and the Range of each request.
        self.asked = []
        self.headers = {}
        #: How many bytes of its body each of the next answers delivers.
        self.cuts = []
        self.honours = {"Range", "If-Range"}
        self.validator = "ETag"
        #: Answers wait for this between their headers and their body.
        self.go = threading.Event()
        self.go.set()

    def publish(self, folder, index, files):
        self.files[f"/{folder}/{index}"] = json.dumps({"files": list(files)}).encode()
        self.files |= {f"/{folder}/{name}": content for name, content in files.items()}

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web, span = self.server, self.headers["Range"]
        web.asked.append((self.path, span))
        if isinstance(body := web.files.get(self.path, 404), int):
            self.send_error(body)
            return
        version = f'"{hashlib.sha256(body).hexdigest()}"'
        status, headers = 200, {web.validator: version} | web.headers
        current = "If-Range" not in web.honours or self.headers["If-Range"] in (version, None)
        if span and "Range" in web.honours and current:
            start, size = int(span.removeprefix("bytes=").removesuffix("-")), len(body)
            status, sent = (206, f"{start}-{size - 1}") if start < size else (416, "*")
            headers["Content-Range"], body = f"bytes {sent}/{size}", body[start:]
        self.send_response(status)
        for key, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(key, str(value))
        self.end_headers()
        web.go.wait(10)
        self.wfile.write(body[: web.cuts.pop(0)] if web.cuts else body)

    def log_message(self, *_):
        pass
