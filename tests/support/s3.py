"""moto's S3 server on loopback, behind a proxy that counts requests and can fail them."""

import base64
import hashlib
import http.client
import os
import random
import socket
import struct
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import PIPE, Popen
from urllib.parse import quote

import pytest

KEY_ID, SECRET = "dummy-key-id", "dummy-secret-key"
FAULTS = ("slow_down", "internal_error", "reset_before", "reset_after", "cut_body")
_ERRORS = {
    "slow_down": (503, "SlowDown"),
    "internal_error": (500, "InternalError"),
    "denied": (403, "AccessDenied"),
    "bad_key": (403, "InvalidAccessKeyId"),
    "no_md5": (400, "MissingContentMD5"),
    "not_implemented": (501, "NotImplemented"),
    "precondition": (412, "PreconditionFailed"),
    "wrong_region": (400, "AuthorizationHeaderMalformed"),
}

# S3 alone, which spares each request moto's search for a service. One request at a time, because
# moto's conditional writes are not atomic. It ends when its standard input closes.
_MOTO = """
import logging, sys, threading
from moto.server import create_backend_app
from werkzeug.serving import make_server
logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, create_backend_app("s3"))
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
"""


_CONDITIONS = ("If-Match", "If-None-Match")


# Other servers' ways. Each is given a request and its body, and may change its headers or return a fault.
def wants_md5_to_delete(request, body):
    md5 = base64.b64encode(hashlib.md5(body).digest()).decode()
    return "no_md5" if request.path.endswith("?delete") and request.headers["Content-MD5"] != md5 else None


def deletes_no_batches(request, _):
    return "not_implemented" if request.path.endswith("?delete") else None


def wants_bare_etags(request, _):
    return "precondition" if '"' in request.headers.get("If-Match", "") else None


def refuses_conditions(request, _):
    return "not_implemented" if any(name in request.headers for name in _CONDITIONS) else None


def refuses_if_match(request, _):
    return "not_implemented" if "If-Match" in request.headers else None


def refuses_conditional_deletes(request, body):
    return refuses_conditions(request, body) if request.command == "DELETE" else None


def ignores_conditions(request, _):
    for name in _CONDITIONS:
        del request.headers[name]


def is_public(request, _):
    if "Authorization" not in request.headers and request.command in ("GET", "HEAD"):
        request.headers["Authorization"] = "public"
    return is_private(request, _)


def is_private(request, _):
    return None if "Authorization" in request.headers else "denied"


def charges_the_requester(request, _):
    is_signed = "x-amz-request-payer" in request.headers["Authorization"]
    return None if is_signed and request.headers["x-amz-request-payer"] == "requester" else "denied"


def is_in_paris(request, _):
    return None if "/eu-west-3/" in request.headers["Authorization"] else "wrong_region"


def aws_environment(endpoint):
    """With these and no other AWS variables, a request can go nowhere but to the endpoint."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
    }


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault_for(self.command, self.path) or self.server.way(self, body)
        if fault == "reset_before":
            return self.reset()
        if fault in _ERRORS:
            status, code = _ERRORS[fault]
            # As S3 does, it quotes the key that signed the request.
            text = f"<Error><Code>{code}</Code><Message>Not for {KEY_ID}</Message></Error>".encode()
            return self.answer(status, [("Content-Length", str(len(text)))], text)
        status, headers, data = self.forward(body)
        if fault == "reset_after" or (fault == "cut_body" and not data):
            return self.reset()
        if fault == "cut_body":
            data, self.close_connection = data[: len(data) // 2], True
        return self.answer(status, headers, data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def forward(self, body):
        moto = http.client.HTTPConnection("127.0.0.1", self.server.moto_port)
        try:
            headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
            moto.request(self.command, self.path, body, headers)
            answer = moto.getresponse()
            data = answer.read()
        finally:
            moto.close()
        kept = {name.lower(): value for name, value in answer.getheaders()}
        for name in ("connection", "transfer-encoding"):
            kept.pop(name, None)
        if self.command != "HEAD":
            kept["content-length"] = str(len(data))
        self.server.count_bytes(len(data))
        return answer.status, kept.items(), data

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, moto_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.moto_port = moto_port
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self.start_afresh()

    def start_afresh(self):
        self.requests, self.failures, self.bytes_served, self.capabilities = [], 0, 0, []
        self.way = lambda request, body: None
        self.fail_one_in(0)

    def fail_one_in(self, n, seed=0):
        self._one_in, self._random = n, random.Random(seed)

    def count_bytes(self, count):
        with self._lock:
            self.bytes_served += count

    def fault_for(self, method, path):
        with self._lock:
            self.requests.append(request := f"{method} {path}")
            fault = None
            for rule in self.capabilities:
                if rule["times"] and all(word in request for word in rule["words"]):
                    rule["times"] -= 1
                    fault = rule["fault"]
                    break
            if not fault and self._one_in and self._random.randrange(self._one_in) == 0:
                fault = FAULTS[self.failures % len(FAULTS)]
            self.failures += fault is not None
            return fault

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


@contextmanager
def running_s3():
    """Yields the proxy, whose `endpoint` is for the code under test."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}
    environment |= {"AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    with Popen([sys.executable, "-c", _MOTO], stdin=PIPE, stdout=PIPE, env=environment) as moto:
        try:
            with Proxy(int(moto.stdout.readline())) as proxy:
                threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
                try:
                    yield proxy
                finally:
                    proxy.shutdown()
        finally:
            with suppress(ProcessLookupError):
                moto.kill()


class Bucket:
    """A fresh bucket. `client` goes straight to moto: it is neither counted nor failed."""

    def __init__(self, proxy):
        import boto3

        if not hasattr(proxy, "client"):
            session = boto3.Session(KEY_ID, SECRET, region_name="us-east-1")
            proxy.client = session.client("s3", endpoint_url=f"http://127.0.0.1:{proxy.moto_port}")
        proxy.start_afresh()
        self._proxy, self.client = proxy, proxy.client
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    @property
    def failures(self):
        return self._proxy.failures

    @property
    def requests(self):
        """Each is its method and path, such as "GET /bucket/key"."""
        return self._proxy.requests

    @property
    def bytes_served(self):
        return self._proxy.bytes_served

    def fail_one_in(self, n, seed=0):
        """0 ends the failures."""
        self._proxy.fail_one_in(n, seed)

    def fail(self, fault, *words, times=-1):
        """Fail the requests whose method and path hold all the words: one of FAULTS, "denied" or "bad_key"."""
        self._proxy.capabilities.append({"fault": fault, "words": words, "times": times})

    def imitate(self, way):
        self._proxy.way = way

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def put_many(self, files):
        """Far quicker than `put` for a thousand small objects: nothing is signed or parsed."""
        moto = http.client.HTTPConnection("127.0.0.1", self._proxy.moto_port)
        for key, data in files.items():
            moto.request("PUT", quote(f"/{self.name}/{key}"), data, {"Content-Type": "binary/octet-stream"})
            assert moto.getresponse().status == 200
            moto.close()

    def put_folder(self, folder, prefix):
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]


_shared = []


@pytest.fixture
def s3(request, monkeypatch, tmp_path_factory):
    """A fresh bucket on the session's one server, with this process and its children pointed at it."""
    if not _shared:
        server = running_s3()
        _shared.append(server.__enter__())
        request.config.add_cleanup(lambda: server.__exit__(None, None, None))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in aws_environment(_shared[0].endpoint).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    return Bucket(_shared[0])
