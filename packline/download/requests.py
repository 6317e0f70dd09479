"""What the downloader is given, and what it gives back. Light to import."""

from typing import IO, NamedTuple

from packline.core.links import Failure

# So many hosts that have answered are asked again, to see whether the network is down.
PROBED_HOSTS = 5


class Request(NamedTuple):
    key: int
    url: str
    expected_hash: str = ""


class Result(NamedTuple):
    key: int
    # A temporary file, which the caller closes.
    outcome: IO[bytes] | Failure


class NetworkDown(Exception):
    """Hosts have stopped answering, even those that did."""
