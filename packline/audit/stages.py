"""The stages of an audit: list the pictures, embed those that are new, and rank."""

import importlib.util
import itertools
import json
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from packline.audit import FOLDER, RESULTS, labels, neighbours
from packline.audit.embeddings import Embeddings
from packline.audit.model import Embedder, locate_model
from packline.audit.pictures import Picture, count_records, list_pictures, load_pixels
from packline.core.errors import DataError, UsageError, import_extra
from packline.core.messages import format_count
from packline.core.progress import current_listener
from packline.core.threads import thread_map
from packline.dataset.contents.fingerprint import read_fingerprint
from packline.dataset.contents.work_folder import make_work_folder
from packline.dataset.key_checks import locate_safely
from packline.dataset.locating import locate
from packline.dataset.stores import FoundStores
from packline.report.model import Report
from packline.storage.disk import write_atomically
from packline.storage.urls import is_url
from packline.workers.cores import usable_cores
from packline.workers.pool import Pool, Workers

_RANGE = 5000
# Pictures in one task, and in one call of the model. Each batch is saved as it ends.
_CHUNK, _BATCH = 2048, 32


@dataclass
class Audit:
    output: str
    model: str
    found: FoundStores
    workers: Workers
    embedder: Embedder
    embeddings: Embeddings
    # Workers keep the stores open under this name.
    version: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.monotonic)
    pictures: int = 0
    embedded: int = 0


def check_request(output: str, model: str, top: int) -> None:
    """What can be refused without the seconds that torch takes to load."""
    for module in ("timm", "faiss"):
        if not importlib.util.find_spec(module):
            import_extra(module, "audit")
    if top < 1:
        raise UsageError(f"top is how many of each kind to list, so it cannot be {top}.")
    locate_model(model)
    if not is_url(output) and not Path(output).exists():
        locate(output)


@contextmanager
def open_audit(output: str, model: str) -> Iterator[Audit]:
    started = time.monotonic()
    with closing(Pool(usable_cores())) as workers:
        found = workers.run(locate_safely, output)
        found.require_whole_indexes()
        current_listener().begin("load model")
        embedder = Embedder(model)
        path = make_work_folder(found, FOLDER) / f"embeddings-{embedder.digest}.sqlite"
        try:
            with closing(Embeddings(path)) as embeddings:
                yield Audit(output, model, found, workers, embedder, embeddings, started=started)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            raise DataError(f"{path} is damaged: delete it, and the next audit makes it again.") from None


def plan_chunks(audit: Audit) -> list[range]:
    """List the pictures, and cut those that have no embedding yet into chunks."""

    def list_all() -> Iterator[tuple[str, Picture]]:
        for split, store in audit.found.by_split().items():
            count = audit.workers.run(count_records, store, audit.version)
            for span in _cut(count, _RANGE):
                yield from (
                    (split, one) for one in audit.workers.run(list_pictures, store, audit.version, span)
                )

    current_listener().begin("list")
    audit.pictures, missing = audit.embeddings.set_pictures(list_all())
    current_listener().begin("embed", missing)
    return _cut(missing, _CHUNK)


def _cut(count: int, step: int) -> list[range]:
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def embed_chunk(audit: Audit, chunk: range) -> None:
    stores, batches = audit.found.by_split(), []
    for split, rows in itertools.groupby(audit.embeddings.list_missing(chunk), lambda row: row[0]):
        while hashes := {position: own for _, position, own in itertools.islice(rows, _BATCH)}:
            batches.append((stores[split], hashes))

    def load(batch: Any) -> dict[int, Any]:
        return audit.workers.run(load_pixels, batch[0], audit.version, list(batch[1]), audit.embedder.edge)

    for (_, hashes), pixels in zip(batches, thread_map(load, batches, audit.workers.size), strict=True):
        if pixels:
            audit.embeddings.add(
                map(hashes.__getitem__, pixels), audit.embedder.embed(np.stack([*pixels.values()]))
            )
        audit.embedded += len(pixels)
        current_listener().advance(len(hashes))


def _number(values: Iterable[str | None]) -> tuple[neighbours.Numbers, list[str]]:
    """A number for each value, and -1 for None. Also returns the value of each number."""
    known: dict[str, int] = {}
    numbers = np.fromiter(
        (-1 if one is None else known.setdefault(one, len(known)) for one in values), np.int64
    )
    return numbers, list(known)


def rank_pictures(audit: Audit, top: int) -> Report:
    current_listener().begin("rank")
    folder, embeddings = audit.embeddings.path.parent, audit.embeddings
    with tempfile.TemporaryFile(dir=folder) as file:
        vectors = embeddings.write_matrix(file)
        if not len(vectors):
            raise DataError(f"{audit.output} has no picture that can be read: `packline verify` says why.")
        near = neighbours.find_neighbours(vectors)
        classes, names = _number(embeddings.list_column("class_name"))
        suspects = labels.rank_labels(vectors, near, classes, top)
    wholes, _ = _number(embeddings.list_column("whole"))
    wholes = np.where(wholes < 0, -1 - np.arange(len(wholes)), wholes)

    def describe(number: int, score: float) -> dict[str, Any]:
        split, item_id = embeddings.find_picture(number)
        return {"source": json.loads(item_id), "split": split, "score": round(score, 4)}

    pairs = [
        [describe(one, score) for one in pair] for *pair, score in neighbours.rank_copies(near, wholes, top)
    ]
    report = {
        "ok": True,
        "output": audit.output,
        "fingerprint": read_fingerprint(audit.found),
        "model": audit.model,
        "device": audit.embedder.device,
        "pictures": len(vectors),
        "embedded": audit.embedded,
        "copies": [
            {
                "sources": [one["source"], other["source"]],
                "splits": [one["split"], other["split"]],
                "score": one["score"],
            }
            for one, other in pairs
        ],
        "labels": [
            describe(number, score)
            | {"class": json.loads(names[classes[number]]), "suggested": json.loads(names[suggested])}
            for number, suggested, score in suspects
        ],
        "outliers": [describe(*one) for one in neighbours.rank_outliers(near, top)],
        "warnings": list(_list_warnings(audit.pictures - len(vectors), classes)),
        "seconds": round(time.monotonic() - audit.started, 2),
    }
    write_atomically(folder / RESULTS, json.dumps(report).encode())
    return report


def _list_warnings(unread: int, classes: neighbours.Numbers) -> Iterator[str]:
    if unread:
        yield f"{format_count(unread, 'picture')} could not be read, and went unchecked: see `packline verify`."
    sizes, fewest = np.bincount(classes[classes >= 0]), labels.FEWEST_IN_A_CLASS
    if (sizes >= fewest).sum() < 2:
        yield f"No label was checked: that takes one class for each picture, and two classes of {fewest} or more."
    elif unjudged := int(sizes[sizes < fewest].sum()):
        yield f"{format_count(unjudged, 'label')} went unchecked, in classes of fewer than {fewest} pictures."
