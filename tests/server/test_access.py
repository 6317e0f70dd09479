"""Only the account that started a server, or whoever has its password, may use it."""

import os
import socket

import httpx
import pytest

from packline.server.access import OwnerOnlySocket, find_owner
from packline.server.server_process import listen


def test_a_private_server_wants_its_password(server):
    def ask(login):
        return httpx.post(
            f"{server}/flows/filter", json={}, auth=login, trust_env=False, timeout=60
        ).status_code

    own = tuple(os.environ["PREFECT_API_AUTH_STRING"].split(":"))
    assert [ask(None), ask(("run", "guess")), ask(own)] == [401, 401, 200]


def test_the_listener_of_serve_takes_only_its_own_account(monkeypatch):
    with OwnerOnlySocket(fileno=listen().detach()) as listener:
        with socket.create_connection(listener.getsockname()) as client, listener.accept()[0]:
            ends = client.getsockname(), listener.getsockname()
            assert find_owner(*ends) == os.geteuid()
        assert find_owner(*ends) is None
        other = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: other)
        with socket.create_connection(listener.getsockname()) as client:
            with pytest.raises(ConnectionAbortedError):
                listener.accept()
            assert client.recv(100).startswith(b"HTTP/1.1 403")
