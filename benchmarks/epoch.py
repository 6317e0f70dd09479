"""One shuffled, decoded epoch through a two-worker DataLoader: python -m benchmarks.epoch READER STORE [CACHE]

It prints its seconds, and the processes' own memory early and late. `benchmarks.reading` runs it in each reader's
environment, so each imports only what it needs.
"""

import importlib
import io
import json
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

_BATCH, _WORKERS, _CROP = 64, 2, 224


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


def _web_dataset(output: str) -> Any:
    """Straight from signed URLs, with no cache to write, and decoded by torchvision, which is its quickest."""
    import botocore.session
    import torch
    import torchvision
    import webdataset

    client, (bucket, _, prefix) = botocore.session.Session().create_client("s3"), output[5:].partition("/")
    listed = client.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}/train/")["Contents"]
    urls = [
        client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": one["Key"]}) for one in listed
    ]

    def decoded(sample: dict[str, Any]) -> dict[str, Any]:
        return {"image": torchvision.io.decode_jpeg(torch.frombuffer(sample["jpg"], dtype=torch.uint8))}

    data = webdataset.WebDataset(urls, shardshuffle=100).shuffle(1000).map(decoded)
    return torch.utils.data.DataLoader(data, batch_size=_BATCH, num_workers=_WORKERS)


def _make_crops(library: str) -> list[Any]:
    """A random crop to 224 px, and a flip."""
    if library == "albumentations":
        from packline.imaging.augment.transforms import build_transforms

        return build_transforms([{"RandomResizedCrop": {"size": [_CROP, _CROP]}}, "HorizontalFlip"])
    from torchvision.transforms import v2

    return [v2.RandomResizedCrop(_CROP), v2.RandomHorizontalFlip()]


def _read_with_dali(folder: str) -> Iterator[dict[str, Any]]:
    """It decodes only the part that is kept, and resizes and flips in one step, which is its quickest."""
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=_BATCH, num_threads=_WORKERS, device_id=None)  # type: ignore[untyped-decorator]
    def define() -> Any:
        files, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True, name="files")
        crops = fn.decoders.image_random_crop(files, device="cpu", random_area=[0.08, 1])
        return fn.resize_crop_mirror(crops, size=[_CROP, _CROP], mirror=fn.random.coin_flip()), labels

    (pipeline := define()).build()
    for _ in range(pipeline.epoch_size("files") // _BATCH):
        yield {"image": pipeline.run()[0].as_array()}


def _read_image_folder(folder: str) -> Iterator[dict[str, Any]]:
    """Decoded by torchvision, which is quicker than its default of Pillow."""
    from torch.utils.data import DataLoader
    from torchvision import datasets, io, transforms

    decode = partial(io.decode_image, mode="RGB")
    data = datasets.ImageFolder(folder, transforms.Compose(_make_crops("torchvision")), loader=decode)
    return ({"image": images} for images, _ in DataLoader(data, _BATCH, shuffle=True, num_workers=_WORKERS))


def _maker(reader: str, store: str, cache: str = "20GB") -> Callable[[], Any]:
    """Imports are done here, and are not timed. Opening the store is."""
    if reader == "DALI":
        importlib.import_module("nvidia.dali")
        return partial(_read_with_dali, store)
    from torch.utils.data import DataLoader

    if reader == "ImageFolder":
        _make_crops("torchvision")
        return partial(_read_image_folder, store)
    if reader == "LitData":
        from litdata import StreamingDataLoader, StreamingDataset
        from litdata.streaming import downloader

        # Its quickest downloader has no setting for a server without TLS.
        downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True

        return lambda: StreamingDataLoader(
            StreamingDataset(store, shuffle=True), batch_size=_BATCH, num_workers=_WORKERS
        )
    if reader == "WebDataset":
        return partial(lambda made: made, _web_dataset(store))
    import packline

    if reader.startswith("packline loader"):
        from packline.torch import loader

        library = reader.partition(", ")[2]
        transform = _make_crops(library) if library in ("albumentations", "torchvision") else None
        return lambda: loader(store, batch_size=_BATCH, workers=_WORKERS, cache=cache, transform=transform)
    data = partial(packline.open, store) if reader == "packline.open" else partial(BareLmdb, f"{store}/train")
    return lambda: DataLoader(data(), batch_size=_BATCH, shuffle=True, num_workers=_WORKERS)


def _megabytes() -> float:
    pids = ["self", *(child.pid for child in multiprocessing.active_children())]
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int((text.partition("RssAnon:")[2] or "0").split()[0]) for text in texts) / 1000


def _loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


def main() -> None:
    make, images, memory, first = _maker(*sys.argv[1:]), 0, [], 0.0
    started, received = time.perf_counter(), _loopback_bytes()
    for number, batch in enumerate(make()):
        first = first or time.perf_counter() - started
        images += len(batch["image"])
        memory += [_megabytes()] if number % 20 == 19 else []
    measured = {"images": images, "seconds": time.perf_counter() - started, "first": first}
    ends = memory and [memory[len(memory) // 10], memory[len(memory) * 9 // 10 - 1]]
    print(json.dumps(measured | {"megabytes": ends, "loopback": _loopback_bytes() - received}))


if __name__ == "__main__":
    main()
