"""A lock in object storage: an object that its holder keeps rewriting, and only if nobody else has."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from packline.core.errors import PacklineError, UsageError
from packline.storage.backend import Version, get_storage

_LEASE_SECONDS = 30.0
_RENEW_SECONDS = 3.0
_LOOK_SECONDS = 1.0


@contextmanager
def hold_lease(
    url: str, owner: str, on_wait: Callable[[], None] | None, warn: Callable[[str], None] = lambda _: None
) -> Iterator[Callable[[], None]]:
    """Hold the lease, and yield a function that renews it now or raises UsageError if it was lost.

    The caller vouches that no earlier holder with the same `owner` still runs. While a rival renews
    the lease this raises UsageError, or with `on_wait` calls that once and waits. `warn` is told at
    the start if the storage cannot make the lease strict.
    """
    lease = _Lease(url, owner)
    lease.take(on_wait)
    ended = threading.Event()

    def keep() -> None:
        while not ended.wait(_RENEW_SECONDS):
            # A failure here is for `confirm` to report, at the moment when it matters.
            with suppress(PacklineError, OSError):
                lease.confirm()

    try:
        if weakness := lease.find_weakness():
            warn(weakness)
        threading.Thread(target=keep, name="packline-lease", daemon=True).start()
        yield lease.confirm
    finally:
        ended.set()
        # A lease that cannot be deleted runs out by itself.
        with suppress(PacklineError, OSError):
            lease.release()


def _field(version: Version, name: str) -> object:
    try:
        return json.loads(version.data)[name]
    except (ValueError, TypeError, KeyError):
        return None


class _Lease:
    def __init__(self, url: str, owner: str) -> None:
        self._url = url
        self._storage = get_storage(url)
        self._owner = owner
        self._holder = secrets.token_hex(16)
        self._etag: str | None = None
        self._lock = threading.Lock()
        self._subject = url.rpartition("/.work/")[0] or url

    def take(self, on_wait: Callable[[], None] | None) -> None:
        watched: str | None = None
        since, announced = 0.0, False
        while True:
            present = self._storage.version(self._url)
            if present and present.etag != watched:
                # Only a change shows that the holder lives.
                if watched is not None and not announced:
                    if on_wait is None:
                        raise UsageError(
                            f"Another run holds the lock on {self._subject}: wait for it to end, or stop it."
                        )
                    on_wait()
                    announced = True
                watched, since = present.etag, time.monotonic() - present.age
            is_free = (
                present is None
                or _field(present, "owner") == self._owner
                or time.monotonic() - since >= _LEASE_SECONDS
            )
            if is_free and self._replace(present.etag if present else None):
                return
            time.sleep(_LOOK_SECONDS)

    def find_weakness(self) -> str | None:
        """Try each kind of write that the run will need, so that none fails only after the work."""
        self.confirm()
        own = self._own_version()
        if own and self._storage.enforces_conditions(self._url, own.data):
            return None
        return (
            f"The storage at {self._subject} has no conditional writes, so its lock is best effort: "
            "do not start two runs on this output at the same moment."
        )

    def confirm(self) -> None:
        with self._lock:
            if self._etag is None or not self._replace(self._etag):
                raise UsageError(
                    f"This run lost its lock on {self._subject}, so it publishes nothing: "
                    "run the same command again once no other run is writing there."
                )

    def release(self) -> None:
        with self._lock:
            self._etag = None
            if own := self._own_version():
                self._storage.remove_if(self._url, own.etag)

    def _own_version(self) -> Version | None:
        present = self._storage.version(self._url)
        return present if present and _field(present, "holder") == self._holder else None

    def _replace(self, etag: str | None) -> bool:
        # An ETag follows the content, so no two writes may be alike.
        data = json.dumps(
            {"owner": self._owner, "holder": self._holder, "beat": secrets.token_hex(8)}
        ).encode()
        while (written := self._storage.write_if(self._url, data, etag)) is None:
            # What stands in the way may be this holder's own write, whose answer was lost.
            if (own := self._own_version()) is None:
                break
            if own.data == data:
                written = own.etag
                break
            if own.etag == etag:
                raise UsageError(f"The storage at {self._subject} refuses to rewrite the lock.")
            etag = own.etag
        self._etag = written
        return written is not None
