"""Check a store's keys, in a worker: garbled pages can crash LMDB."""

import enum
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from packline.core.errors import DataError, Rejected
from packline.core.items import Id
from packline.core.messages import format_count
from packline.core.schema import Schema
from packline.dataset.hashing import checksum
from packline.dataset.locating import locate
from packline.dataset.stores import FoundStores, IndexedStore, StoreRef
from packline.formats.base import FormatReader
from packline.formats.containers.lmdb import expect_reads_in_order
from packline.storage.disk import file_checksum
from packline.workers.crash_marker import CrashMarker

# After this many looks at one range have crashed a worker, the rest of it is called damaged unread.
_MOST_CRASHES = 5
_SAMPLE_EVERY = 200


class Depth(enum.IntEnum):
    SCAN = 0  # every key is there
    VERIFY = 1  # and has its checksum; with no index, decodes
    SAMPLE = 2  # and some records decode
    DEEP = 3  # and every record decodes


@dataclass
class CheckResult:
    records: int = 0
    expected_keys: int = 0
    missing: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    # Positions of the records that have lost an image, and so need their source.
    lost_images: set[int] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Each label that the records have, with its name. A scan does not look.
    classes: list[tuple[Id, str]] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.missing or self.damaged or self.problems)

    def add(self, other: "CheckResult") -> None:
        self.expected_keys += other.expected_keys
        self.missing += other.missing
        self.damaged += other.damaged
        self.lost_images |= other.lost_images
        self.problems += [problem for problem in other.problems if problem not in self.problems]
        self.warnings += other.warnings


Expected = tuple[str, bytes | None]


class _Checker:
    def __init__(self, marker: CrashMarker, store: StoreRef, depth: Depth) -> None:
        expect_reads_in_order()
        self.marker, self.depth = marker, depth
        self.form = store.open()
        self.index = store.open_index() if isinstance(store, IndexedStore) else None
        self.found = CheckResult()
        self._step = 0
        self._last_crash = max(marker.failed) if len(marker.failed) >= _MOST_CRASHES else None
        self._gone = not store.path.exists()
        self._opens = self.attempt(lambda: self.form.container, self.found.problems)

    def attempt(
        self, action: Callable[[], object], problems: list[str] | None = None, *, timed: bool = False
    ) -> bool:
        """Do one thing that may fail or crash, and say whether it went well."""
        self._step += 1
        crashes = self._step in self.marker.failed or self._step > (self._last_crash or self._step)
        try:
            if crashes:
                raise DataError(f"{self.form.path} is garbled: reading it crashes or hangs.")
            self.marker.begin(self._step, timed=timed)
            return action() is not False
        except (DataError, Rejected) as error:
            if problems is not None:
                problems.append(str(error))
            return False

    def finds_all(self, keys: list[str]) -> bool:
        """A quick look for many keys. If it fails, `check` can tell which of them are at fault."""
        found = self._opens and self.attempt(lambda: self.form.container.has_all(keys), timed=True)
        self.found.expected_keys += len(keys) * found
        return found

    def check(self, key: str, expected: bytes | None, use: Callable[[], object] | None = None) -> bool:
        self.found.expected_keys += 1
        absent = self._gone

        def look() -> bool:
            nonlocal absent
            if self.depth == Depth.SCAN:
                absent = key not in self.form.container
                return not absent
            value = self.form.container.get(key)
            absent = value is None
            if value is None or expected not in (None, checksum(value)):
                return False
            if use:
                use()
            return True

        if self._opens and self.attempt(look, timed=True):
            return True
        (self.found.missing if absent else self.found.damaged).append(key)
        return False


def locate_safely(marker: CrashMarker, path: str | os.PathLike[str]) -> FoundStores:
    marker.begin_reading(f"The store at {path}")
    return locate(path)


def check_metadata_keys(marker: CrashMarker, store: StoreRef, depth: Depth) -> CheckResult:
    """Count the records, and check the keys that belong to none."""
    checker = _Checker(marker, store, depth)
    form, found = checker.form, checker.found
    closing: list[Expected] = []

    def survey() -> None:
        found.records = form.count()
        closing.extend((key, None) for key in form.metadata_keys())

    def compare_count() -> None:
        declared = form.declared_count()
        if declared is None and not checker.index:
            found.warnings.append(
                f"{store.path} does not say how many records it has, so a lost tail cannot be seen."
            )
        elif declared not in (None, found.records) and form.count_key not in found.damaged:
            found.problems.append(
                f"{store.path} says that it has {declared:,} records, not {found.records:,}."
            )

    if isinstance(store, IndexedStore) and checker.index:
        found.records, closing = store.entry.records, list(checker.index.closing())
    elif not found.problems:
        checker.attempt(survey, found.problems)
    for key, expected in closing:
        checker.check(key, expected, None if expected else partial(form.check_metadata, key))
    if not found.problems:
        checker.attempt(compare_count, found.problems)
    return found


def _records(checker: _Checker, start: int, stop: int) -> Iterable[tuple[int, Iterable[Expected]]]:
    if checker.index:
        return zip(itertools.count(start), (row.entries() for row in checker.index.between(start, stop)))
    return ((at, [(key, None) for key in checker.form.keys_at(at)]) for at in range(start, stop))


def _decode(form: FormatReader, key: str, number: int) -> None:
    value = form.fetch(key)
    # A part that a record lacks is an empty value.
    if value or number < len(form.sizes):
        form.unpack(form.image(value))


def check_range(marker: CrashMarker, store: StoreRef, depth: Depth, start: int, stop: int) -> CheckResult:
    checker = _Checker(marker, store, depth)
    form = checker.form
    if depth == Depth.SCAN and checker.index and checker.finds_all(checker.index.keys_between(start, stop)):
        return checker.found
    for position, entries in _records(checker, start, stop):
        sampled = depth == Depth.SAMPLE and position % _SAMPLE_EVERY == 0
        decodes = depth == Depth.DEEP or sampled or checker.index is None
        for number, (key, expected) in enumerate(entries):
            if number >= form.picture_keys:
                checker.check(key, expected, None if expected else partial(form.details, position))
            elif not checker.check(key, expected, partial(_decode, form, key, number) if decodes else None):
                checker.found.lost_images.add(position)
    return checker.found


def check_extra_keys(marker: CrashMarker, store: StoreRef, depth: Depth, so_far: CheckResult) -> CheckResult:
    """Look for keys that should not be there, and put the findings into the format's own words."""
    checker = _Checker(marker, store, depth)
    form, found = checker.form, so_far

    def expected_keys() -> Iterator[str]:
        if checker.index:
            return checker.index.keys()
        return itertools.chain(form.metadata_keys(), *map(form.keys_at, range(found.records)))

    def find_strays() -> None:
        present = found.expected_keys - len(found.missing)
        # Some readers count the entries and some walk them, so both must agree.
        if len(form.container) == present and (
            depth == Depth.SCAN or sum(1 for _ in form.container) == present
        ):
            return
        strays = sorted(set(form.container).difference(expected_keys(), found.missing))
        if strays and not checker.index:
            found.warnings.append(
                f"{store.path} has {format_count(len(strays), 'key')} of no record, such as {strays[0]}."
            )
        elif strays:
            found.damaged += strays
        elif found.ok and checker.index:
            raise DataError(f"{store.path} is garbled: its count of entries is wrong.")

    def compare_shards() -> None:
        """Every record may be whole while the bytes between them are not."""
        for shard in checker.index.shards() if checker.index else ():
            if file_checksum(store.path / shard.name) != shard.checksum:
                found.problems.append(f"Shard {shard.name} is damaged between its records.")

    if not checker.found.problems:
        checker.attempt(find_strays, found.problems if found.ok else None)
        if found.ok and depth in (Depth.VERIFY, Depth.DEEP):
            with suppress(FileNotFoundError):  # a pack has just replaced it
                checker.attempt(compare_shards, found.problems)
        with suppress(DataError):
            found.problems += form.describe_damage([*found.missing, *found.damaged])
    if isinstance(store, IndexedStore) and depth in (Depth.VERIFY, Depth.DEEP):
        found.classes = store.open_index().list_classes(Schema(store.entry.schema))
    found.missing, found.damaged = (list(map(form.key_text, keys)) for keys in (found.missing, found.damaged))
    return found
