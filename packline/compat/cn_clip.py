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
from packline.clip.words import clean_text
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
_PACKAGE_FOLDERS = {"cn_clip": "clip", "clip": "."}


def _preprocess_text(text: str) -> str:
    return clean_text(text)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    return image.convert("RGB")


@dataclass
class DataInfo:
    dataloader: Any
    sampler: Any


class EvalImgDataset(clip.Images):
    def __init__(self, lmdb_imgs: str | os.PathLike[str], resolution: int = 224) -> None:
        super().__init__(lmdb_imgs, resolution)
        self.number_images = len(self)
        self.transform = functools.partial(_as_tensor, resolution=resolution)

    def __getitem__(self, idx: int) -> tuple[int | str, Any]:
        image_id, image = self._read_image(idx)
        return image_id, self.transform(image)


class EvalTxtDataset(clip.Texts):
    def __init__(
        self,
        jsonl_filename: str | os.PathLike[str],
        max_txt_length: int = 24,
        tokenizer: Tokenizer = _HUB_TOKENIZER,
    ) -> None:
        if tokenizer == _HUB_TOKENIZER:
            tokenizer = _find_installed("vocab.txt") or _HUB_TOKENIZER
        super().__init__(jsonl_filename, tokenizer, max_txt_length)

    @property
    def max_txt_length(self) -> int:
        return self._encoder.length

    @max_txt_length.setter
    def max_txt_length(self, length: int) -> None:
        self._encoder.length = length

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        text_id, tokens = super().__getitem__(idx)
        return text_id, _torch().from_numpy(tokens)


def fetch_resolution(vision_model: str | os.PathLike[str]) -> int:
    name = os.fspath(vision_model).replace("/", "-")
    return clip.resolution(_find_installed(f"model_configs/{name}.json") or vision_model)


def get_eval_img_dataset(args: Any) -> DataInfo:
    images = EvalImgDataset(args.image_data, fetch_resolution(args.vision_model))
    return _make_data_info(images, args.img_batch_size)


def get_eval_txt_dataset(
    args: Any, max_txt_length: int = 24, tokenizer: Tokenizer = _HUB_TOKENIZER
) -> DataInfo:
    return _make_data_info(EvalTxtDataset(args.text_data, max_txt_length, tokenizer), args.text_batch_size)


def get_zeroshot_dataset(args: Any, preprocess_fn: Callable[[Any], Any]) -> DataInfo:
    classes = clip.Classes(args.datapath, preprocess_fn)
    return DataInfo(clip.loader(classes, args.img_batch_size, args.num_workers), None)


def _make_data_info(dataset: Any, batch_size: int) -> DataInfo:
    batches = clip.loader(dataset, batch_size)
    return DataInfo(batches, batches.sampler)


def _torch() -> Any:
    return import_extra("torch", "clip")


def _as_tensor(image: Image.Image, resolution: int) -> Any:
    return _torch().from_numpy(preprocess(image, resolution))


def _find_installed(name: str) -> Path | None:
    """Find a data file of the installed Chinese-CLIP, without importing it."""
    for package, folder in _PACKAGE_FOLDERS.items():
        spec = importlib.util.find_spec(package)
        for place in (spec and spec.submodule_search_locations) or ():
            if os.path.isfile(path := Path(place, folder, name)):
                return path
    return None
