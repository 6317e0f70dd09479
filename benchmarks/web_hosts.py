"""Many web hosts on loopback, in one light process, with a delay and with links that are dead or hang."""

import asyncio
import multiprocessing
import random
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import cast

import numpy as np
import simplejpeg
import trustme

from packline.workers.child_processes import die_with_parent

_TINY = (16, 16, 3)


@dataclass(frozen=True)
class Web:
    count: int
    hosts: int
    delay: float
    dead: float
    hanging: float
    # With none, each picture is tiny, and is made when it is asked for.
    photos: tuple[Path, ...] = ()

    @property
    def addresses(self) -> list[str]:
        return [f"127.0.0.{number + 1}" for number in range(self.hosts)]

    def choose_fates(self) -> bytearray:
        """A letter for each URL: live, dead or hanging."""
        failing = b"d" * round(self.count * self.dead) + b"h" * round(self.count * self.hanging)
        random.Random(0).shuffle(fates := bytearray(failing.ljust(self.count, b"l")))
        return fates

    def read_picture(self, number: int) -> bytes:
        if self.photos:
            return self.photos[number].read_bytes()
        pixels = np.frombuffer(random.Random(number).randbytes(int(np.prod(_TINY))), np.uint8)
        return bytes(simplejpeg.encode_jpeg(pixels.reshape(_TINY)))


class _Connection(asyncio.Protocol):
    def __init__(self, web: Web, fates: bytearray) -> None:
        self._web, self._fates, self._received = web, fates, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._received.endswith(b"\r\n\r\n"):
            request, self._received = self._received, b""
            asyncio.get_running_loop().call_later(self._web.delay, self._answer, request)

    def _answer(self, request: bytes) -> None:
        name = request.split()[1].strip(b"/").removesuffix(b".jpg")
        fate = chr(self._fates[int(name)]) if name.isdigit() else "d"
        if fate == "h" or self._transport.is_closing():
            return
        status, body = (
            (b"200 OK", self._web.read_picture(int(name))) if fate == "l" else (b"404 Not Found", b"")
        )
        self._transport.write(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))
        if b"connection: close" in request.lower():
            self._transport.close()


def _serve(web: Web, port: int, authority: Path | None, ready: Event) -> None:
    die_with_parent()
    tls, fates = None, web.choose_fates()
    if authority:
        issuer, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issuer.issue_cert(*web.addresses).configure_cert(tls)
        issuer.cert_pem.write_to_path(str(authority))

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        await loop.create_server(lambda: _Connection(web, fates), web.addresses, port, ssl=tls, backlog=1024)
        ready.set()
        await asyncio.Event().wait()

    asyncio.run(serve())


@contextmanager
def serve(web: Web, urls: Path, authority: Path | None) -> Iterator[None]:
    """Write the list to `urls`. With `authority`, serve over TLS, and write there the certificate to trust."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    scheme, addresses = "https" if authority else "http", web.addresses
    with urls.open("w") as file:
        file.writelines(
            f"{scheme}://{addresses[at % web.hosts]}:{port}/{at}.jpg\n" for at in range(web.count)
        )
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=_serve, args=(web, port, authority, ready := context.Event()))
    server.start()
    try:
        if not ready.wait(60):
            raise SystemExit("The web hosts did not start.")
        yield
    finally:
        server.kill()
        server.join()
