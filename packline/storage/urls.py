"""Tell a URL from a path. URLs stay plain strings, because `Path` folds their double slash."""

import os
import re
from pathlib import Path

from packline.core.errors import UsageError

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# In these, what stands before an @ is a container or a bucket.
_CONTAINER_AT_ACCOUNT = re.compile(r"(abfss?|wasbs?|az|oci)://[\w$.-]+@[\w.-]+(/|$)", re.IGNORECASE)


def is_url(text: object) -> bool:
    return isinstance(text, str) and _SCHEME.match(text) is not None


def check_url_syntax(text: str) -> str:
    """The URL as it may appear in logs and manifests. A refusal repeats nothing that could be a secret."""
    scheme, _, rest = text.partition("://")
    host = rest.partition("/")[0]
    # A password may hold slashes, so that its @ comes after what looks like the host.
    has_user = "@" in host or ("@" in rest and re.search(r":(?!\d+$)", host))
    if has_user and not _CONTAINER_AT_ACCOUNT.match(text):
        raise UsageError(
            f"The {scheme}:// URL holds a user name or password: leave them out, "
            "and give credentials in the environment or the usual settings files."
        )
    if "?" in rest:
        raise UsageError(f"The {scheme}:// URL has a query string: leave out the ? and all that follows it.")
    if not rest.strip("/"):
        raise UsageError(f"{scheme}:// names no place: write it as {scheme}://bucket/folder.")
    return f"{scheme.lower()}://{rest.rstrip('/')}"


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME", "")
    return (Path(home) if os.path.isabs(home) else Path.home() / ".cache") / "packline"
