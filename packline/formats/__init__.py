"""What keys and values look like for each consumer. A new format is one module and one line in this table."""

import importlib
from typing import TYPE_CHECKING

from packline.core.errors import UsageError
from packline.core.wording import unknown

if TYPE_CHECKING:
    from packline.formats.base import Format

# A store with no manifest belongs to the first that recognises it.
FORMATS = {
    "lmdb": "numbered:Lmdb",
    "infinitygan": "numbered:InfinityGan",
    "diffae": "numbered:Diffae",
    "stylegan2": "numbered:StyleGan2",
    "virtex": "virtex:Virtex",
    "cn-clip": "cn_clip:CnClip",
    "tfrecord": "tfrecord.format:TfRecord",
    "webdataset": "webdataset:WebDataset",
    "folder": "folder:Folder",
    "lsun": "lsun:Lsun",
}


def format_class(name: str) -> "type[Format]":
    if name not in FORMATS:
        raise UsageError(unknown("format", name, FORMATS))
    module, attribute = FORMATS[name].split(":")
    found: type[Format] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found
