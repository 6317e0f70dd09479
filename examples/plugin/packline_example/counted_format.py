"""A folder of `0.png`, `1.png` and so on."""

from packline.plugin import (
    FileContainer,
    FileWriter,
    Format,
    FormatCapabilities,
    FormatReader,
    FormatWriter,
    Record,
)


class CountedReader(FormatReader):
    def open_container(self) -> FileContainer:
        return FileContainer(self.path, ".png")

    def count(self) -> int:
        return len(self.container)

    def keys_at(self, position: int) -> list[str]:
        return [f"{position}.png"]


class CountedWriter(FormatWriter):
    capabilities = FormatCapabilities(codec="png", fixed_codec=True, only_fields=frozenset())

    def open_container(self) -> FileWriter:
        return FileWriter(self.path)

    def entries(self, position: int, record: Record) -> list[tuple[str, bytes]]:
        return [(f"{position}.png", record.images[0])]


COUNTED = Format(CountedReader, CountedWriter)
