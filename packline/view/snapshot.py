"""An output as one pack left it. Its records are numbered through all its splits."""

import bisect
import itertools
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from packline.core.errors import PacklineError
from packline.core.lazy import Lazy
from packline.core.os_errors import translate_os_errors
from packline.core.schema import FieldType
from packline.core.threads import thread_map
from packline.dataset.contents.work_folder import make_work_folder
from packline.dataset.digests import hash_json
from packline.dataset.duplicates.groups import select_comparable
from packline.dataset.stores import FoundStores, IndexedStore, PublishedStores, StoreRef
from packline.pipeline.deduplicate import name_duplicates_file
from packline.view import catalog
from packline.view.drawing import describe_store
from packline.workers.pool import Workers

# Raise it when a column changes, so that those on disk are made again.
_CATALOG_VERSION = 1
_MEASURED_AT_ONCE = 1000


class Split(NamedTuple):
    name: str
    store: StoreRef
    numbers: range


class Snapshot:
    def __init__(self, found: FoundStores, workers: Workers, start_pool: Callable[[], Workers]) -> None:
        """Each long job has a pool of its own, so that no picture waits for it, and its memory goes when it ends."""
        found.require_whole_indexes()
        self.found, self._start_pool, stores = found, start_pool, found.by_split()
        # Nothing tells whether another tool's store has changed, so it is listed anew each time.
        entries = [
            (one.entry.token, one.entry.classes) if isinstance(one, IndexedStore) else secrets.token_hex()
            for one in stores.values()
        ]
        self.version = hash_json([_CATALOG_VERSION, entries])[:16]
        described = [workers.run(describe_store, store, self.version) for store in stores.values()]
        ends = itertools.accumulate((count for count, _ in described), initial=0)
        self.splits = [
            Split(*pair, range(*span))
            for pair, span in zip(stores.items(), itertools.pairwise(ends), strict=True)
        ]
        self.count = sum(count for count, _ in described)
        self.has_label_maps = any(FieldType.LABEL_MAP in parts.values() for _, parts in described)
        self._folder = make_work_folder(found, "view") / self.version
        for other in set(self._folder.parent.iterdir()) - {self._folder}:
            shutil.rmtree(other, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        self.records: Callable[[], pa.Table] = Lazy(self._load_records)
        self.copies: Callable[[], pa.Table] = Lazy(self._load_copies)
        self._measured: list[pa.Table] = []
        self._start_measuring = Lazy(lambda: _run_in_background(self._measure))
        self._failure: PacklineError | None = None
        self.is_replaced = False

    def prepare(self) -> None:
        """Begin the work that filters need. The first screen needs none of it."""
        _run_in_background(lambda: (self.records(), self.copies()))

    def find_split(self, number: int) -> Split:
        return self.splits[bisect.bisect([split.numbers.stop for split in self.splits], number)]

    def list_measures(self) -> pa.Table:
        """Those of the first records, as far as they are known. Asking starts the decoding of the rest."""
        self._start_measuring()
        if self._failure:
            raise self._failure
        return pa.concat_tables([catalog.MEASURES.empty_table(), *self._measured])

    def _load(self, pool: Workers, name: str, write: Callable[..., None], *arguments: Any) -> pa.Table:
        path = self._folder / f"{name}.arrow"
        with suppress(OSError, pa.ArrowInvalid):
            return catalog.read_columns(path)
        pool.run(write, *arguments, path)
        return catalog.read_columns(path)

    def _load_records(self) -> pa.Table:
        with closing(self._start_pool()) as pool:
            each = [
                self._load(pool, f"records-{at}", catalog.write_records, split.store, self.version)
                for at, split in enumerate(self.splits)
            ]
        return pa.concat_tables([catalog.RECORDS.empty_table(), *each])

    def _load_copies(self) -> pa.Table:
        stores = select_comparable([one.store for one in self.splits if isinstance(one.store, IndexedStore)])
        of_pack: Path | None = None
        if isinstance(self.found, PublishedStores):
            of_pack = self.found.output.kept / name_duplicates_file(stores)
        with closing(self._start_pool()) as pool:
            return self._load(pool, "copies", catalog.write_copies, stores, of_pack)

    def _list_measuring_steps(self, pool: Workers) -> Iterator[Callable[[], pa.Table]]:
        for at, split in enumerate(self.splits):
            for start in itertools.takewhile(
                lambda _: not self.is_replaced, range(0, len(split.numbers), _MEASURED_AT_ONCE)
            ):
                span = range(start, min(start + _MEASURED_AT_ONCE, len(split.numbers)))
                yield partial(
                    self._load,
                    pool,
                    f"measures-{at}-{start}",
                    catalog.write_measures,
                    split.store,
                    self.version,
                    span,
                )

    def _measure(self) -> None:
        try:
            with translate_os_errors(), closing(self._start_pool()) as pool:
                for table in thread_map(lambda step: step(), self._list_measuring_steps(pool), pool.size):
                    self._measured.append(table)
        except PacklineError as error:
            self._failure = error


def _run_in_background(work: Callable[[], object]) -> None:
    def run() -> None:
        with suppress(Exception):  # the request that needs the result meets the same error, and shows it
            work()

    threading.Thread(target=run, daemon=True).start()
