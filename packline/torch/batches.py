"""Collate records into a batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate

from packline.annotations import list_types, load_type
from packline.annotations.guessing import usual_object_types
from packline.core.schema import TAG_FIELDS, USUAL_PARTS, FieldType
from packline.torch.blocks import Block

_USUAL = {"image": FieldType.PHOTO, **usual_object_types(), **USUAL_PARTS, **TAG_FIELDS}


def collate(records: Sequence[Any], schema: Mapping[str, str] | None = None, class_count: int = 0) -> Any:
    """Make a batch, as a DataLoader's `collate_fn`. Without a reader's `schema`, a field's name gives its type."""
    return to_tensors(
        collate_records(records, len(records), schema or _USUAL, Block(is_shared=False), class_count)
    )


def collate_records(
    source: Iterable[Any], count: int, schema: Mapping[str, str], block: Block, class_count: int
) -> Any:
    """Collate, but leave images and objects as arrays, which are cheaper to send."""
    records, images = [], []
    for record in source:
        records.append(record)
        if (image := _copy_image(record, block, count - len(records))) is not None:
            records[-1] = {**record, "image": None}
        images.append(image)
    if not all(isinstance(record, Mapping) for record in records):
        return default_collate(records)

    def collate_images() -> Any:
        if any(image is None for image in images):
            values = (
                one.get("image") if own is None else torch.from_numpy(own.copy())
                for one, own in zip(records, images, strict=True)
            )
            return _collate_field("image", list(values), schema.get("image"), class_count)
        return block.stack(images) if len({image.shape for image in images}) == 1 else images

    return {
        name: collate_images()
        if name == "image"
        else _collate_field(name, [one.get(name) for one in records], schema.get(name), class_count)
        for name in dict.fromkeys(name for record in records for name in record)
    }


def _copy_image(record: Any, block: Block, remaining: int) -> Any:
    """Copy an 8-bit image into the block as C x H x W, at once, while it is in the CPU's cache."""
    image = record.get("image") if isinstance(record, Mapping) else None
    if (
        isinstance(image, np.ndarray)
        and image.dtype == np.uint8
        and image.shape[2:] in ((3,), (4,))
        and image.size
    ):
        planes = block.allocate(image.size, remaining * image.size).reshape(image.shape[2], *image.shape[:2])
        cv2.split(image, list(planes))
        return planes
    return None


def to_tensors(batch: Any) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(convert, value))
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        return torch.from_numpy(value) if is_numeric else value

    return {name: convert(own) for name, own in batch.items()} if isinstance(batch, dict) else batch


def _collate_field(name: str, values: list[Any], kind: str | None, class_count: int) -> Any:
    if kind == FieldType.TAG_LABELS and class_count and all(isinstance(value, list) for value in values):
        rows = np.zeros((len(values), class_count), np.float32)
        for row, labels in zip(rows, values, strict=True):
            row[labels] = 1
        return rows
    if kind in (*list_types(), FieldType.OBJECT_LABELS, FieldType.OBJECT_VALUES, FieldType.TAG_LABELS):
        return [_collate_objects(value, kind) for value in values]
    if name != "id" and all(type(value) in (int, float, bool) and abs(value) < 2**63 for value in values):
        return np.array(values)
    arrays = [np.array(value) if isinstance(value, Image.Image) else value for value in values]
    tensors = [
        _to_tensor(value, kind) if isinstance(value, np.ndarray | torch.Tensor) else value for value in arrays
    ]
    same_shape = all(isinstance(one, torch.Tensor) and one.shape == tensors[0].shape for one in tensors)
    return default_collate(tensors) if same_shape else tensors


def _collate_objects(value: Any, kind: str) -> Any:
    if value is None or isinstance(value, torch.Tensor | np.ndarray):
        return value.numpy() if isinstance(value, torch.Tensor) else value
    if kind in list_types():
        return load_type(kind).collate(value)
    if not value:
        return np.zeros(0, np.int64)
    return np.array(value) if all(type(one) in (int, float, bool) for one in value) else value


def _to_tensor(value: Any, kind: str | None) -> Any:
    if isinstance(value, torch.Tensor):
        tensor = value.as_subclass(torch.Tensor)
    elif kind == FieldType.PHOTO:
        tensor = torch.from_numpy(np.ascontiguousarray(np.atleast_3d(value).transpose(2, 0, 1)))
    else:
        tensor = torch.from_numpy(np.array(value, np.int64 if kind == FieldType.LABEL_MAP else None))
    return tensor.long() if kind == FieldType.LABEL_MAP else tensor
