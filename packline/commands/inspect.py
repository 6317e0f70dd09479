"""`inspect`: what a store holds."""

import os
import random
from contextlib import closing, suppress
from typing import Any

from packline.core.errors import DataError
from packline.core.os_errors import translate_os_errors
from packline.dataset.contents.fingerprint import read_fingerprint
from packline.dataset.key_checks import locate_safely
from packline.dataset.records import Records
from packline.dataset.stores import StoreRef
from packline.report.checks import PENDING
from packline.report.model import Report, add_verdict
from packline.storage.urls import is_url
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Pool

_SAMPLE = 50
_MOST_IMAGES, _MOST_PIXELS = 1000, 200_000_000


@translate_os_errors()
def inspect_output(path: str | os.PathLike[str]) -> Report:
    path = os.fspath(path) if is_url(os.fspath(path)) else os.path.abspath(os.path.expanduser(path))
    with closing(Pool(1)) as worker:
        found = worker.run(locate_safely, path)
        splits = {
            title: worker.run(_describe, store)
            for title, store in zip(found.titles(), found.stores, strict=True)
        }
    report = {
        "ok": True,
        "output": path,
        "format": found.stores[0].format if found.stores else None,
        "fingerprint": read_fingerprint(found),
        "splits": splits,
        "problems": [PENDING] if found.is_pending else [],
        "warnings": [warning for split in splits.values() for warning in split.pop("warnings")],
    }
    return add_verdict(report)


def _describe(marker: CrashMarker, store: StoreRef) -> dict[str, Any]:
    marker.begin_reading(store.path)
    records = Records(store.without_damaged_index())
    form, arrays = records.format, records.format.array_layout()
    fields = dict.fromkeys(["id", *(["image", *form.parts] if arrays is None else arrays)])
    for position in range(0, records.count, max(1, records.count // _SAMPLE)):
        with suppress(DataError):
            fields |= records.details(position)
    lacks_count = form.count_key and form.declared_count() is None
    return {
        "records": records.count,
        "path": str(store.path),
        "format": store.format,
        "sizes": [int(size) if size.isdecimal() else size for size in form.sizes if size[:1].isdecimal()],
        "fields": list(fields),
        **(_channels(records) if arrays is None else {}),
        "warnings": [f"{store.path} has no `{form.key_text(form.count_key or '')}`: it may be unfinished."]
        * bool(lacks_count),
    }


def _channels(records: Records) -> dict[str, Any]:
    """Each channel's mean and deviation over the pixels of a sample, from 0 to 1 as Normalize takes them."""
    import numpy as np
    from PIL import Image

    counts, sampled = np.zeros((3, 256)), 0
    for position in random.Random(0).sample(range(records.count), min(records.count, _MOST_IMAGES)):
        if counts[0].sum() < _MOST_PIXELS:
            with suppress(DataError):
                pixels = records.record(position, len(records.format.sizes) - 1)["image"]
                counts += np.reshape(Image.fromarray(pixels).histogram(), (3, 256))
                sampled += 1
    if not sampled:
        return {}
    shares, levels = counts / counts[0].sum(), np.arange(256) / 255
    mean = shares @ levels
    deviation = np.sqrt(np.maximum(shares @ levels**2 - mean**2, 0))
    return {"mean": mean.round(4).tolist(), "std": deviation.round(4).tolist(), "sampled": sampled}
