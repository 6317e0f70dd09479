"""InfinityGAN's folder of numbered PNG files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packline.core.items import Text
from packline.formats.base import Format, Options
from packline.formats.containers.base import Container, ContainerWriter, Entry
from packline.formats.containers.files import FileContainer, FileWriter
from packline.formats.numbered import IMAGES_ONLY, NumberedReader, NumberedWriter, options_from_keys

_SUFFIX = ".png"
_USUAL_NAME = re.compile(r"([0-9]+|full)-[0-9]{5,}\.png")


class FolderReader(NumberedReader):
    count_key = None
    suffix = _SUFFIX

    def open_container(self) -> Container:
        return FileContainer(self.path, self.suffix)


class FolderWriter(NumberedWriter):
    capabilities = replace(IMAGES_ONLY, codec="png", fixed_codec=True, companion=True)
    data_files = ".*"
    suffix = _SUFFIX

    @classmethod
    def store_name(cls, split: str) -> str:
        return f"{split}-img"

    def open_container(self) -> ContainerWriter:
        return FileWriter(self.path)

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterable[Entry]:
        return ()


def _detect(path: Path) -> list[Options]:
    if not path.is_dir():
        return []
    files = FileContainer(path, _SUFFIX)
    first = _USUAL_NAME.fullmatch(next(iter(files), ""))
    # Photos are named like this too, so it takes the folder's name or a record 0 as well.
    if not first or not (path.name.endswith("-img") or f"{first[1]}-00000000.png" in files):
        return []
    options = options_from_keys(name.removesuffix(_SUFFIX) for name in files)
    return [options] if options else []


FOLDER = Format(FolderReader, FolderWriter, _detect)
