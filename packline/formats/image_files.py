"""What the formats that are folders of image files have in common."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

from packline.formats.base import FormatReader
from packline.formats.containers.base import Container
from packline.formats.containers.files import FileContainer

IMAGE_ENDINGS = (".jpg", ".png", ".webp")


class ImageFilesReader(FormatReader):
    """With no index it gives the images alone. The source of the same name reads their labels."""

    folders: ClassVar[tuple[str, ...]] = ("",)
    label_ending: ClassVar[str]

    def open_container(self) -> Container:
        return FileContainer(self.path, (*IMAGE_ENDINGS, self.label_ending), self.folders)

    @cached_property
    def _images(self) -> list[str]:
        return sorted(key for key in self.container if key.endswith(IMAGE_ENDINGS))

    def count(self) -> int:
        return len(self._images)

    def keys_at(self, position: int) -> list[str]:
        return [self._images[position]]

    def details(self, position: int) -> dict[str, Any]:
        return {"id": self._images[position]}

    def metadata_keys(self) -> Iterable[str]:
        return [key for key in self.container if key.endswith(self.label_ending)]
