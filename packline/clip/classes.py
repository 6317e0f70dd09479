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
    """`(image, label)`, with the labels, order and attributes of torchvision's `ImageFolder`.

    `transform` gets an RGB Pillow image. Without one, the image is preprocessed as in `Images`, at 224.
    """

    extensions = _SUFFIXES

    def __init__(
        self, folder: str | os.PathLike[str], transform: Callable[[Image.Image], Any] | None = None
    ) -> None:
        root = Path(folder).expanduser().absolute()
        self.root = os.path.expanduser(folder)
        self.loader: Callable[[str], Any] = _rgb_image
        self.transform = transform
        self.target_transform: Callable[[int], Any] | None = None
        self.samples: list[tuple[str, int]] = []
        try:
            self.classes = sorted(
                path.name for path in root.iterdir() if path.is_dir() and _wanted(path.name)
            )
            for label, name in enumerate(self.classes):
                if not (files := _image_files(root / name)):
                    raise DataError(f"The class folder {root / name} holds no images: fill or remove it.")
                self.samples += [(file, label) for file in files]
        except OSError as error:
            raise UsageError(f"{error.filename} cannot be listed ({error.strerror}).") from None
        if not self.classes:
            raise UsageError(f"{root} has no class folders: put each class's images in a folder of its own.")
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self.targets = [label for _, label in self.samples]
        self.imgs = self.samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        file, label = self.samples[index]
        image = self.loader(file)
        image = preprocess(image, _RESOLUTION) if self.transform is None else self.transform(image)
        return image, label if self.target_transform is None else self.target_transform(label)


def _rgb_image(file: str) -> Image.Image:
    try:
        return decode(Path(file).read_bytes(), file).convert("RGB")
    except OSError as error:
        raise DataError(f"{file} cannot be read ({error.strerror}).") from None


def _wanted(name: str) -> bool:
    """A stray `.ipynb_checkpoints` would sort first and shift every label."""
    return not name.startswith(".") and name != "__MACOSX"


def _fail(error: OSError) -> None:
    raise error


def _image_files(top: Path) -> list[str]:
    found = []
    for folder, subfolders, names in os.walk(top, onerror=_fail, followlinks=True):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)} if subfolders else set()
        # A link to a folder above this one would loop.
        subfolders[:] = [
            name for name in subfolders if _wanted(name) and (here / name).resolve() not in above
        ]
        found += [(folder, name) for name in names if _wanted(name) and name.lower().endswith(_SUFFIXES)]
    return [os.path.join(folder, name) for folder, name in sorted(found)]
