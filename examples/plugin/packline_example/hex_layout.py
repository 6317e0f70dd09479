"""A text file in which each line is a class, a space, and an image in hex."""

import hashlib
from collections.abc import Iterator
from functools import cached_property

from packline.plugin import (
    CLASS_FIELDS,
    Confidence,
    DatasetBuilder,
    Item,
    Layout,
    LayoutOptions,
    Match,
    Reason,
    Rejected,
    SourceProbe,
)


class HexLayout(Layout):
    class Options(LayoutOptions):
        separator: str = " "  # users write it as source.separator

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        return Match(Confidence.FILE_NAMES, "its name ends in .hex") if probe.path.suffix == ".hex" else None

    def scan(self, dataset: DatasetBuilder) -> Iterator[Item]:
        names = sorted({name for name, _ in self._rows})
        dataset.declare(CLASS_FIELDS, dict(enumerate(names)))
        for number, (name, digits) in enumerate(self._rows):
            yield Item(
                id=number,
                location=number,
                fingerprint=hashlib.sha256(digits.encode()).hexdigest(),
                size=len(digits) // 2,
                fields={"label": names.index(name), "class": name},
            )

    def read(self, location: int, fingerprint: str) -> bytes:
        try:
            return bytes.fromhex(self._rows[location][1])
        except ValueError:
            raise Rejected(Reason.MALFORMED, "its image is not hex") from None

    @cached_property
    def _rows(self) -> list[tuple[str, str]]:
        with self.path.open("rb") as file:
            lines = file.read().decode("utf-8-sig").splitlines()
        return [line.partition(self.options.separator)[::2] for line in lines if line.strip()]
