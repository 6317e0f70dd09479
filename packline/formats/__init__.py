"""Output formats. Each is an entry point in the group `packline.formats` that names a `base.Format`."""

from typing import TYPE_CHECKING

from packline.core.errors import UsageError
from packline.core.plugins import FORMATS, list_plugins, load_plugin

if TYPE_CHECKING:
    from packline.formats.base import Format, FormatWriter


def list_formats() -> list[str]:
    """Return the names of the installed formats, without importing any."""
    return list(list_plugins(FORMATS))


def load_format(name: str) -> "Format":
    found: Format = load_plugin(FORMATS, name)
    return found


def load_writer(name: str) -> "type[FormatWriter]":
    if writer := load_format(name).writer:
        return writer
    raise UsageError(f"packline reads {name} stores, but does not write them: try lmdb.")


def usual_store_names() -> list[str]:
    """Return the names that any format gives to a train, valid or test store."""
    writers = filter(None, (load_format(name).writer for name in list_formats()))
    names = (one.store_name(split) for one in writers for split in ("train", "valid", "val", "test"))
    return list(dict.fromkeys(names))
