"""The names of Chinese-CLIP's evaluation readers, which `packline.clip` replaces. Items are torch tensors."""

import functools
import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from packline import clip
from packline.clip.pixels import preprocess
from packline.clip.tokens import Tokenizer
from packline.clip.words import cleaned
from packline.core.errors import import_extra

__all__ = [
    "DataInfo",
    "EvalImgDataset",
    "EvalTxtDataset",
    "fetch_resolution",
    "get_eval_img_dataset",
    "get_eval_txt_dataset",
    "get_zeroshot_dataset",
]

# The same vocabulary as Chinese-CLIP's own.
_HUB_TOKENIZER = "google-bert/bert-base-chinese"
# Each package that Chinese-CLIP's data files may be in, and their folder there.
_HOMES = {"cn_clip": "clip", "clip": "."}
_LMDB_HANDLES = ("txn_imgs", "cursor_imgs", "iter_imgs")


def _preprocess_text(text: str) -> str:
    return cleaned(text)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    return image.convert("RGB")


@dataclass
class DataInfo:
    dataloader: Any
    sampler: Any


class _Joinable:
    def __add__(self, other: Any) -> Any:
        return _torch().utils.data.ConcatDataset([self, other])


class EvalImgDataset(clip.Images, _Joinable):
    def __init__(self, lmdb_imgs: str | os.PathLike[str], resolution: int = 224) -> None:
        super().__init__(lmdb_imgs, resolution)
        self.number_images = super().__len__()
        self.transform = self._build_transform(resolution)

    def _build_transform(self, resolution: int) -> Callable[[Image.Image], Any]:
        return functools.partial(_as_tensor, resolution=resolution)

    def __len__(self) -> int:
        return self.number_images

    def __getitem__(self, idx: int) -> tuple[int | str, Any]:
        image_id, image = self._decoded(idx)
        return image_id, self.transform(image)

    # The handles are for code that reads the LMDB itself. Items do not depend on them.
    @property
    def env_imgs(self) -> Any:
        return self._images.store()._env

    @functools.cached_property
    def txn_imgs(self) -> Any:
        return self.env_imgs.begin(buffers=True)

    @functools.cached_property
    def cursor_imgs(self) -> Any:
        return self.txn_imgs.cursor()

    @functools.cached_property
    def iter_imgs(self) -> Any:
        return iter(self.cursor_imgs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _LMDB_HANDLES}


class EvalTxtDataset(clip.Texts, _Joinable):
    def __init__(
        self,
        jsonl_filename: str | os.PathLike[str],
        max_txt_length: int = 24,
        tokenizer: Tokenizer = _HUB_TOKENIZER,
    ) -> None:
        if tokenizer == _HUB_TOKENIZER:
            tokenizer = _installed("vocab.txt") or _HUB_TOKENIZER
        super().__init__(jsonl_filename, tokenizer, max_txt_length)

    @property
    def max_txt_length(self) -> int:
        return self._tokenize.length

    @max_txt_length.setter
    def max_txt_length(self, length: int) -> None:
        self._tokenize.length = length

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        text_id, tokens = super().__getitem__(idx)
        return text_id, _torch().from_numpy(tokens)


def fetch_resolution(vision_model: str | os.PathLike[str]) -> int:
    name = os.fspath(vision_model).replace("/", "-")
    return clip.resolution(_installed(f"model_configs/{name}.json") or vision_model)


def get_eval_img_dataset(args: Any) -> DataInfo:
    images = EvalImgDataset(args.image_data, fetch_resolution(args.vision_model))
    return _sequential(images, args.img_batch_size)


def get_eval_txt_dataset(
    args: Any, max_txt_length: int = 24, tokenizer: Tokenizer = _HUB_TOKENIZER
) -> DataInfo:
    return _sequential(EvalTxtDataset(args.text_data, max_txt_length, tokenizer), args.text_batch_size)


def get_zeroshot_dataset(args: Any, preprocess_fn: Callable[[Any], Any]) -> DataInfo:
    classes = clip.Classes(args.datapath, preprocess_fn)
    top = Path(classes.root).absolute()
    # As in torchvision, the paths start with the folder as it was given.
    classes.samples[:] = [
        (os.path.join(classes.root, Path(file).relative_to(top)), label) for file, label in classes.samples
    ]
    return DataInfo(clip.loader(classes, args.img_batch_size, args.num_workers), None)


def _sequential(dataset: Any, batch_size: int) -> DataInfo:
    batches = clip.loader(dataset, batch_size)
    return DataInfo(batches, batches.sampler)


def _torch() -> Any:
    return import_extra("torch", "clip")


def _as_tensor(image: Image.Image, resolution: int) -> Any:
    return _torch().from_numpy(preprocess(image, resolution))


def _installed(name: str) -> Path | None:
    """A data file of the installed Chinese-CLIP, which is found without being imported."""
    for package, folder in _HOMES.items():
        spec = importlib.util.find_spec(package)
        for place in (spec and spec.submodule_search_locations) or ():
            if os.path.isfile(path := Path(place, folder, name)):
                return path
    return None
