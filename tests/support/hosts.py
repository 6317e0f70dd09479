"""Web servers on loopback that serve pictures, and misbehave as real ones do."""

import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.support.data import photo

ALLOWED = ("127.0.0.1", "127.0.0.2")


class Seen(NamedTuple):
    path: str
    time: float
    headers: dict
    port: int


def reply(status=200, body=b"", **headers):
    def answer(handler):
        handler.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return answer


def in_turn(*answers):
    """The last one stays."""
    left = list(answers)
    return lambda handler: (left.pop(0) if len(left) > 1 else left[0])(handler)


def endless(piece, pause=0):
    def answer(handler):
        reply(200, photo(0), Content_Length=None, Connection="close")(handler)
        while not handler.server.closing.wait(pause):
            handler.wfile.write(piece)

    return answer


def after(event, answer):
    def held(handler):
        while not (event.wait(0.02) or handler.server.closing.is_set()):
            pass
        answer(handler)

    return held


def hang_up(handler):
    handler.close_connection = True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        host, path = self.server, self.path.partition("?")[0]
        host.seen.append(Seen(self.path, time.monotonic(), dict(self.headers), self.client_address[1]))
        number = path.removeprefix("/").removesuffix(".jpg")
        usual = reply(200, photo(int(number))) if number.isdecimal() else reply(404)
        (host.everything or host.routes.get(path, usual))(self)

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Host(ThreadingHTTPServer):
    """`/7.jpg` is `photo(7)`, and any other path is absent, unless `routes` or `everything` says otherwise."""

    request_queue_size = 128

    def __init__(self, address, tls=None):
        super().__init__((address, 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.origin = f"{'https' if tls else 'http'}://{address}:{self.server_address[1]}"
        self.routes, self.everything, self.seen, self.closing = {}, None, [], threading.Event()

    def url(self, name, answer=None):
        if answer:
            self.routes[f"/{name}"] = answer
        return f"{self.origin}/{name}"

    def urls(self, numbers):
        return [self.url(f"{number}.jpg") for number in numbers]

    def take_paths(self):
        """The pictures that were asked for since the last call."""
        seen, self.seen = self.seen, []
        return sorted(one.path for one in seen if one.path != "/robots.txt")


@contextmanager
def serving(address, tls=None):
    with Host(address, tls) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.closing.set()
            host.shutdown()


@pytest.fixture
def hosts(monkeypatch):
    """Starts a host at 127.0.0.N. The pauses between tries are short in this process."""
    for module in ("hosts", "client"):
        monkeypatch.setattr(f"packline.download.{module}.FIRST_PAUSE", 0.02)
    with ExitStack() as stack:
        yield lambda number=1, tls=None: stack.enter_context(serving(f"127.0.0.{number}", tls))
