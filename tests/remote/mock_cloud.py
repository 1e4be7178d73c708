"""One loopback server that stands for every service, and records what reaches it.

It serves a few real objects and turns every write down. It is also the clients' proxy, and
answers in place of the host that they ask for, since some have no setting for their endpoint.
"""

import base64
import hashlib
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

PROXIED_HOSTS = ("www.googleapis.com", "storage.googleapis.com", "api.kaggle.com")
REAL = b"real weights"
REAL_RUN = "a" * 32

_ARRAY = {"shape": [12], "chunks": [12], "dtype": "|u1", "zarr_format": 2, "order": "C"}
_ARRAY |= {"compressor": None, "filters": None, "fill_value": 0}
OBJECTS = {
    **{f"{folder}/{name}": REAL for folder in ("real", "old", "moved") for name in "ab"},
    **{name: REAL for name in ("overwritten", "deleted", "appended", "array/0")},
    "array/.zarray": json.dumps(_ARRAY).encode(),
}
_TIME = "2024-01-01T00:00:00.000Z"


class MockCloud(ThreadingHTTPServer):
    def __init__(self, certificate: Path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.request_count = 0
        self.writes: list[str] = []
        self.metadata_requests: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up when they are ended."""


def _gcs_object(name):
    digest = base64.b64encode(hashlib.md5(OBJECTS[name]).digest()).decode()
    return {
        **{"kind": "storage#object", "bucket": "bucket", "name": name, "md5Hash": digest},
        **{"size": str(len(OBJECTS[name])), "generation": "1", "metageneration": "1"},
        **{"updated": _TIME, "timeCreated": _TIME},
    }


def _listing(query):
    prefix = query.get("prefix", "")
    names = sorted(name for name in OBJECTS if name.startswith(prefix))
    nested = [name for name in names if query.get("delimiter") and "/" in name[len(prefix) :]]
    folders = sorted({name[: name.index("/", len(prefix)) + 1] for name in nested})
    return [name for name in names if name not in nested], folders


def _s3_listing(query):
    names, folders = _listing(query)
    return "".join(
        [
            f"<ListBucketResult><KeyCount>{len(names) + len(folders)}</KeyCount>",
            *(f"<Contents><Key>{n}</Key><Size>{len(OBJECTS[n])}</Size></Contents>" for n in names),
            *(f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in folders),
            "</ListBucketResult>",
        ]
    ).encode()


def _read_bucket(path, query):
    if re.fullmatch(r"/storage/v1/b/bucket/?", path):
        return {"kind": "storage#bucket", "name": "bucket"}
    if re.fullmatch(r"/storage/v1/b/bucket/o/?", path):
        names, folders = _listing(query)
        return {"kind": "storage#objects", "items": [*map(_gcs_object, names)], "prefixes": folders}
    if path == "/storage/v1/b/bucket/storageLayout":
        return {"bucket": "bucket"}
    if path in ("/bucket", "/bucket/"):
        return _s3_listing(query)
    match = re.fullmatch(r"(/download)?(/storage/v1/b/bucket/o|/bucket)/(.*)", path)
    if not match or match[3] not in OBJECTS:
        return None
    is_media = match[2] == "/bucket" or query.get("alt") == "media"
    return OBJECTS[match[3]] if is_media else _gcs_object(match[3])


_RUN = {"run_id": REAL_RUN, "artifact_uri": "mlflow-artifacts:/real", "status": "FINISHED"}
_PAGES = {
    r"/file|/me/real/resolve/.*/weights|.*/mlflow-artifacts/artifacts/real/weights": REAL,
    r".*/mlflow-artifacts/artifacts": {},
    r".*/mlflow/runs/get": {"run": {"info": _RUN | {"lifecycle_stage": "active"}}},
    r"/api/whoami-v2": {"name": "me"},
}
_READING_POSTS = {
    r"/token": {"access_token": "fresh", "expires_in": 3600},
    r".*/paths-info/main": [{"type": "file", "path": "weights", "size": len(REAL), "oid": "0"}],
    r"/api/validate-yaml": {},
    r".*Service/GetDataset": {"currentVersionNumber": 1},
    r".*Service/GetModel.*": {},
    r".*Service/DownloadDataset": REAL,
}
_WANDB_VIEWER = {"data": {"viewer": {"id": "1", "entity": "me", "username": "me"}}}


def _look_up(table, path):
    return next((body for pattern, body in table.items() if re.fullmatch(pattern, path)), None)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        url = urlsplit(self.path)
        path = unquote(url.path)
        if "Metadata-Flavor" in self.headers or path.startswith("/latest/"):
            self.server.metadata_requests.append(path)
        body = _look_up(_PAGES, path)
        body = _read_bucket(path, dict(parse_qsl(url.query))) if body is None else body
        if body is None:
            missing = "EntryNotFound" if path.startswith("/me/real/") else "RepoNotFound"
            error = {"error": {"code": 404, "message": "Not Found"}}
            self._answer(404, error, {"X-Error-Code": missing})
        elif span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            part = body[int(span[1]) : int(span[2] or len(body)) + 1]
            extent = f"bytes {span[1]}-{int(span[1]) + len(part) - 1}/{len(body)}"
            self._answer(206 if part else 416, part, {"Content-Range": extent})
        else:
            self._answer(200, body)

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        body = _look_up(_READING_POSTS, path) if self.command == "POST" else None
        if path == "/graphql" and b"mutation" not in sent:
            body = _WANDB_VIEWER
        if body is not None:
            self._answer(200, body)
            return
        self.server.writes.append(f"{self.command} {unquote(self.path)}")
        self._answer(403, {"error": {"code": 403, "message": "recorded"}}, {"Connection": "close"})

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_POST

    def _answer(self, status, body, headers=None):
        is_json = not isinstance(body, bytes)
        self.server.request_count += 1
        data = json.dumps(body).encode() if is_json else body
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json" if is_json else "application/octet-stream",
            "Content-Length": len(data),
            "ETag": f'"{hashlib.md5(data).hexdigest()}"',
            "X-Repo-Commit": "1" * 40,
            "X-Goog-Generation": 1,
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)
