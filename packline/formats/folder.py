"""InfinityGAN's folder of numbered PNG files."""

import re
from pathlib import Path

from packline.formats.base import Options, Rules
from packline.formats.containers.base import Container, ContainerWriter
from packline.formats.containers.files import FileContainer, FileWriter
from packline.formats.numbered import KEY_SETTINGS, InfinityGan, options_from_keys

_NAME = re.compile(r"[^/]+-[0-9]+\.png")
_USUAL_NAME = re.compile(r"([0-9]+|full)-[0-9]{5,}\.png")


class Folder(InfinityGan):
    rules = Rules(codec="png", fixed_codec=True, several_sizes=True, output_keys=KEY_SETTINGS, companion=True)
    count_key = None
    suffix = ".png"

    def open_container(self) -> Container:
        return FileContainer(self.path, self.suffix)

    @classmethod
    def detect(cls, path: Path) -> list[Options]:
        if not path.is_dir():
            return []
        files = FileContainer(path, cls.suffix)
        first = _USUAL_NAME.fullmatch(next(iter(files), ""))
        # Photos are named like this too, so it takes the folder's name or a record 0 as well.
        if not first or not (path.name.endswith("-img") or f"{first[1]}-00000000.png" in files):
            return []
        options = options_from_keys(name.removesuffix(cls.suffix) for name in files)
        return [options] if options else []

    @classmethod
    def store_name(cls, split: str) -> str:
        return f"{split}-img"

    @classmethod
    def default_digits(cls, output: Path) -> int:
        return cls.digits

    def open_writer(self) -> ContainerWriter:
        return FileWriter(self.path)

    def owns(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name)) and name.rpartition("-")[0] in self.options["prefixes"]

    def would_read(self, name: str) -> bool:
        return True
