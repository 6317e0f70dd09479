"""One shuffled, decoded epoch through a two-worker DataLoader: python -m benchmarks.epoch READER STORE

It prints its seconds, and the workers' own memory early and late. `benchmarks.reading` runs it in each reader's
environment, so each imports only what it needs.
"""

import io
import json
import multiprocessing
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

_BATCH, _WORKERS = 64, 2


class BareLmdb:
    """What training code usually has: one transaction a worker, and Pillow."""

    def __init__(self, path: str) -> None:
        import lmdb

        self._transaction = lmdb.open(path, readonly=True, lock=False, readahead=False).begin()

    def __len__(self) -> int:
        return int(self._transaction.get(b"length") or 0)

    def __getitem__(self, index: int) -> dict[str, Any]:
        from PIL import Image

        image = Image.open(io.BytesIO(self._transaction.get(b"256-%08d" % index) or b""))
        return {"image": np.array(image if image.mode == "RGB" else image.convert("RGB"))}


def _loader(reader: str, store: str) -> Any:
    if reader == "LitData":
        from litdata import StreamingDataLoader, StreamingDataset

        return StreamingDataLoader(
            StreamingDataset(store, shuffle=True), batch_size=_BATCH, num_workers=_WORKERS
        )
    from torch.utils.data import DataLoader

    import packline

    data = packline.open(store) if reader == "packline" else BareLmdb(f"{store}/train")
    return DataLoader(data, batch_size=_BATCH, shuffle=True, num_workers=_WORKERS)


def _workers_megabytes() -> float:
    texts = (Path(f"/proc/{child.pid}/status").read_text() for child in multiprocessing.active_children())
    return sum(int(text.partition("RssAnon:")[2].split()[0]) for text in texts) / 1000 / _WORKERS


def main() -> None:
    loader, images, memory = _loader(*sys.argv[1:]), 0, []
    marks, started = (len(loader) // 10, len(loader) * 9 // 10), time.perf_counter()
    for number, batch in enumerate(loader):
        assert batch["image"][0].numel() == 3 * 256 * 256
        images += len(batch["image"])
        memory += [_workers_megabytes()] if number in marks else []
    print(json.dumps({"images": images, "seconds": time.perf_counter() - started, "megabytes": memory}))


if __name__ == "__main__":
    main()
