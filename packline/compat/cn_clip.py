"""The names of Chinese-CLIP's evaluation readers, which `packline.clip` replaces. Items are torch tensors."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from packline import clip
from packline.clip.tokens import Tokenizer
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

_TOKENIZER = "google-bert/bert-base-chinese"


@dataclass
class DataInfo:
    dataloader: Any
    sampler: Any


class EvalImgDataset(clip.Images):
    def __init__(self, lmdb_imgs: str | os.PathLike[str], resolution: int = 224) -> None:
        super().__init__(lmdb_imgs, resolution)

    def __getitem__(self, index: int) -> tuple[int | str, Any]:
        image_id, pixels = super().__getitem__(index)
        return image_id, import_extra("torch", "clip").from_numpy(pixels)


class EvalTxtDataset(clip.Texts):
    def __init__(
        self,
        jsonl_filename: str | os.PathLike[str],
        max_txt_length: int = 24,
        tokenizer: Tokenizer = _TOKENIZER,
    ) -> None:
        super().__init__(jsonl_filename, tokenizer, max_txt_length)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        text_id, tokens = super().__getitem__(index)
        return text_id, import_extra("torch", "clip").from_numpy(tokens)


def fetch_resolution(vision_model: str | os.PathLike[str]) -> int:
    return clip.resolution(vision_model)


def get_eval_img_dataset(args: Any) -> DataInfo:
    images = EvalImgDataset(args.image_data, fetch_resolution(args.vision_model))
    return _data_info(images, args.img_batch_size)


def get_eval_txt_dataset(args: Any, max_txt_length: int = 24, tokenizer: Tokenizer = _TOKENIZER) -> DataInfo:
    return _data_info(EvalTxtDataset(args.text_data, max_txt_length, tokenizer), args.text_batch_size)


def get_zeroshot_dataset(args: Any, preprocess_fn: Callable[[Any], Any]) -> DataInfo:
    return _data_info(clip.Classes(args.datapath, preprocess_fn), args.img_batch_size, args.num_workers)


def _data_info(dataset: Any, batch_size: int, workers: int = 0) -> DataInfo:
    batches = clip.loader(dataset, batch_size, workers)
    return DataInfo(batches, batches.sampler)
