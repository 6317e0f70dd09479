"""Items that a list names by their web address: how they are known, shown, and accounted for when unavailable."""

import enum
import json
import re
from typing import NamedTuple

import xxhash

# Starts the fingerprint of an item that has to be downloaded. Any hash from the list ends it, after a second colon.
LINKED = "url:"
# The field that holds its URL, without credentials.
URL_FIELD = "url"

_WEB_URL = re.compile(r"(?i)\s*https?://")
# A password may hold slashes, so that its @ comes after what looks like the host.
_USER = re.compile(r"^((?:[^/:@]*:)?/+|)(?:[^/?#]*|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*)@")
_PARAMETER = re.compile(r"(?<=[?&;#])([^=&;#?]+)=([^&;#]*)")
# These sign a request and never name a picture, so a list that is signed anew keeps its ids.
_SIGNING = re.compile(
    r"(?i)x-(amz|goog)-.*|awsaccesskeyid|googleaccessid|key-pair-id|signature|expires|policy"
)
_PASSWORD = re.compile(r"(?i).*(password|passwd|pwd)|pass")
# These may be a secret, or a picture's name.
_MAY_BE_SECRET = re.compile(r"(?i).*(token|secret|key|credentials?|session_?id)|sig|auth|authorization|jwt")


class Cause(enum.StrEnum):
    """Why a URL gave no picture. The values appear in reports."""

    NOT_FOUND = "not_found"
    HTTP_ERROR = "http_error"
    INVALID_URL = "invalid_url"
    TOO_MANY_REDIRECTS = "too_many_redirects"
    NOT_AN_IMAGE = "not_an_image"
    WRONG_HASH = "wrong_hash"
    ROBOTS_TXT = "robots_txt"
    OPTED_OUT = "opted_out"
    PRIVATE_ADDRESS = "private_address"
    TOO_LARGE = "too_large"
    PLACEHOLDER = "placeholder"
    FORBIDDEN = "forbidden"
    RATE_LIMITED = "rate_limited"
    SERVER_ERROR = "server_error"
    TIMEOUT = "timeout"
    DNS = "dns"
    TLS = "tls"
    CONNECTION = "connection"


# What every URL gives when the network is down.
NO_ANSWER = frozenset({Cause.TIMEOUT, Cause.DNS, Cause.TLS, Cause.CONNECTION})
MAY_RECOVER = NO_ANSWER | {Cause.FORBIDDEN, Cause.RATE_LIMITED, Cause.SERVER_ERROR}
# The key of `download` that decides each of these. They are asked for again once it changes.
DECIDED_BY = {
    Cause.OPTED_OUT: "opt_outs",
    Cause.PRIVATE_ADDRESS: "allow_hosts",
    Cause.TOO_LARGE: "max_bytes",
    Cause.PLACEHOLDER: "placeholder_urls",
}


class Failure(NamedTuple):
    cause: Cause
    # It never quotes a URL.
    detail: str

    def as_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> "Failure":
        cause, detail = json.loads(text)
        return cls(Cause(cause), detail)


def is_web_url(text: object) -> bool:
    return isinstance(text, str) and _WEB_URL.match(text) is not None


def is_linked(fingerprint: str) -> bool:
    return fingerprint.startswith(LINKED)


def _digest(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode("utf-8", "surrogatepass"))


def make_fingerprint(shown_url: str) -> str:
    """A URL is taken to give the same picture for ever."""
    return LINKED + _digest(shown_url)


def read_expected_hash(fingerprint: str) -> str:
    return fingerprint.removeprefix(LINKED).partition(":")[2]


def read_url(location: str) -> str:
    """Return the whole URL in an item's location, as the listing has it. Merged sources put theirs in a list."""
    found = json.loads(location)
    return str(found[-1] if isinstance(found, list) else found)


def _hide_parameter(found: re.Match[str]) -> str:
    name, value = found.groups()
    if _SIGNING.fullmatch(name) or _PASSWORD.fullmatch(name):
        return f"{name}=hidden"
    is_secret = _MAY_BE_SECRET.fullmatch(name) and not re.fullmatch(r"hidden-[0-9a-f]{12}", value)
    return f"{name}=hidden-{_digest(value)[:12]}" if is_secret else found[0]


def hide_credentials(url: str) -> str:
    """Return the URL as it may be stored and shown. It need not be valid."""
    url = _USER.sub(r"\1", url) if "@" in url else url
    return _PARAMETER.sub(_hide_parameter, url) if "=" in url else url


def find_origin(shown_url: str) -> str:
    """Return its scheme, host and port, or "" if it is no web URL."""
    found = re.match(r"(?i)https?://[^/?#]+", shown_url)
    return found[0].lower() if found else ""


def find_host(shown_url: str) -> str:
    return re.sub(r":\d*$", "", find_origin(shown_url).partition("//")[2])
