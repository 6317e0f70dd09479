"""What keys and values look like for each consumer. A new format is one module and one line in a table here."""

import importlib
from typing import TYPE_CHECKING

from packline.core.errors import UsageError
from packline.core.messages import did_you_mean

if TYPE_CHECKING:
    from packline.formats.base import Format, FormatWriter

WRITTEN_FORMATS = {
    "lmdb": "numbered:LMDB",
    "infinitygan": "numbered:INFINITYGAN",
    "diffae": "numbered:DIFFAE",
    "stylegan2": "numbered:STYLEGAN2",
    "virtex": "virtex:VIRTEX",
    "cn-clip": "cn_clip:CN_CLIP",
    "tfrecord": "tfrecord.format:TFRECORD",
    "webdataset": "webdataset:WEBDATASET",
    "folder": "folder:FOLDER",
    "yolo": "yolo:YOLO",
    "coco": "coco:COCO",
    "tf-detection": "tfrecord.detection:TF_DETECTION",
    "basicsr": "basicsr:BASICSR",
    "parquet": "hub.parquet:PARQUET",
    "imagefolder": "hub.imagefolder:IMAGEFOLDER",
}
_ONLY_READ = {
    "lsun": "lsun:LSUN",
}
# A store with no manifest belongs to the first that recognises it.
# BasicSR's keys can be anything, so it goes first, by its own file.
FORMATS = {"basicsr": WRITTEN_FORMATS["basicsr"]} | _ONLY_READ | WRITTEN_FORMATS


def load_format(name: str) -> "Format":
    if name not in FORMATS:
        raise UsageError(did_you_mean("format", name, FORMATS))
    module, attribute = FORMATS[name].split(":")
    found: Format = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found


def load_writer(name: str) -> "type[FormatWriter]":
    if writer := load_format(name).writer:
        return writer
    raise UsageError(f"packline reads {name} stores and does not write them: try lmdb.")


def usual_store_names() -> list[str]:
    """What the stores of the usual splits are called, in any format."""
    writers = map(load_writer, WRITTEN_FORMATS)
    names = (one.store_name(split) for one in writers for split in ("train", "valid", "val", "test"))
    return list(dict.fromkeys(names))
