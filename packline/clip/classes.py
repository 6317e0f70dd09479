"""A folder with one subfolder a class, for zero-shot evaluation."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from packline.clip.pixels import decode, preprocess
from packline.core.errors import DataError, UsageError

_SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_RESOLUTION = 224


class Classes:
    """`(image, label)`, with the labels and order of torchvision's `ImageFolder`.

    `transform` gets an RGB Pillow image. Without one, the image is preprocessed as in `Images`, at 224.
    """

    def __init__(
        self, folder: str | os.PathLike[str], transform: Callable[[Image.Image], Any] | None = None
    ) -> None:
        root = Path(folder).expanduser().absolute()
        self.transform = transform
        self.samples: list[tuple[str, int]] = []
        try:
            self.classes = sorted(
                path.name for path in root.iterdir() if path.is_dir() and _is_visible(path.name)
            )
            for label, name in enumerate(self.classes):
                if not (files := _list_images(root / name)):
                    raise DataError(f"The class folder {root / name} holds no images: fill or remove it.")
                self.samples += [(file, label) for file in files]
        except OSError as error:
            raise UsageError(f"{error.filename} cannot be listed ({error.strerror}).") from None
        if not self.classes:
            raise UsageError(f"{root} has no class folders: put each class's images in a folder of its own.")
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self.targets = [label for _, label in self.samples]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        file, label = self.samples[index]
        try:
            image = decode(Path(file).read_bytes(), file).convert("RGB")
        except OSError as error:
            raise DataError(f"{file} cannot be read ({error.strerror}).") from None
        return preprocess(image, _RESOLUTION) if self.transform is None else self.transform(image), label


def _is_visible(name: str) -> bool:
    """Hidden names are skipped: a stray `.ipynb_checkpoints` would sort first and shift every label."""
    return not name.startswith(".") and name != "__MACOSX"


def _raise(error: OSError) -> None:
    raise error


def _list_images(top: Path) -> list[str]:
    found = []
    for folder, subfolders, names in os.walk(top, onerror=_raise, followlinks=True):
        here = Path(folder)
        ancestors = {path.resolve() for path in (here, *here.parents)} if subfolders else set()
        # A link to a folder above this one would loop.
        subfolders[:] = [
            name for name in subfolders if _is_visible(name) and (here / name).resolve() not in ancestors
        ]
        found += [(folder, name) for name in names if _is_visible(name) and name.lower().endswith(_SUFFIXES)]
    return [os.path.join(folder, name) for folder, name in sorted(found)]
