"""Who may use a server that packline starts. Whoever can start a run can run code."""

import base64
import contextlib
import hmac
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

App = Callable[[Any, Any, Any], Awaitable[None]]

PASSWORD_VARIABLE = "PREFECT_SERVER_API_AUTH_STRING"
CONNECTIONS = Path("/proc/net/tcp")
_ESTABLISHED = "01"
_REFUSAL = (
    b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\nThis server is for the account that started it.\n"
)


def require_password(app: App, password: str) -> App:
    """As Prefect's client sends it. The only WebSocket takes events and throws them away."""
    expected = b"Basic " + base64.b64encode(password.encode())

    async def check(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or hmac.compare_digest(
            dict(scope["headers"]).get(b"authorization", b""), expected
        ):
            await app(scope, receive, send)
        else:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})

    return check


class OwnerOnlySocket(socket.socket):
    """A listener on loopback that takes connections from this account alone, so its browser needs no password."""

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if find_owner(address, connection.getsockname()) == os.geteuid():
            return connection, address
        with connection, contextlib.suppress(OSError):
            connection.send(_REFUSAL)
        raise ConnectionAbortedError  # which asyncio passes over


def find_owner(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """Find the account of a connection's client. Linux lists one that has been closed under root's."""
    ends = tuple(
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (client, server)
    )
    for table in filter(Path.exists, (CONNECTIONS, CONNECTIONS.with_name("tcp6"))):
        for cells in map(str.split, table.read_text().splitlines()[1:]):
            if cells[1].endswith(ends[0]) and cells[2].endswith(ends[1]) and cells[3] == _ESTABLISHED:
                return int(cells[7])
    return None
