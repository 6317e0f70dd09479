"""Packs in this process share a fork server, which spares each a second of imports. Their workers are still new."""

import os
from pathlib import Path

import packline.launch  # noqa: F401 (all that names the class is loaded before it is replaced)
from packline.workers.fork_server import ForkServer

_KEPT = 5
_REPOSITORY = str(Path(__file__).parents[2])


class _Lasting(ForkServer):
    def close(self):
        pass


_servers = {}


def warm_fork_server(modules):
    """One that was started with the same environment and working folder."""
    key = os.getcwd(), frozenset(pair for pair in os.environ.items() if pair[0] != "PYTEST_CURRENT_TEST")
    # One that a single test starts, in a folder or with variables of its own, is not worth the further modules.
    is_shared = os.getcwd() == _REPOSITORY and not any(
        name.startswith(("AWS_", "FSSPEC_")) for name in os.environ
    )
    _servers[key] = _servers.pop(key, None) or _Lasting([*modules, *["tests.support.preload"] * is_shared])
    if len(_servers) > _KEPT:
        ForkServer.close(_servers.pop(next(iter(_servers))))
    return _servers[key]
