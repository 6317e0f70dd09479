"""Hand a record's pictures to albumentations, and take them back."""

from typing import Any

import numpy as np
from PIL import Image

from packline.core.errors import UsageError
from packline.core.schema import Fields, FieldType, Schema
from packline.imaging.label_maps import fill_with_ignore_label

# A mask of ones goes along, and shows where a transform has added a border.
_COVERAGE = "coverage"


def height_and_width(image: Any) -> tuple[int, int]:
    """Take an array, or the tensor that a last transform has made of it."""
    height, width = image.shape[:2] if isinstance(image, np.ndarray) else image.shape[-2:]
    return height, width


class PartTargets:
    def __init__(self, schema: Schema, ignore_label: int) -> None:
        self._types, self._ignore_label = schema.parts, ignore_label
        self._has_maps = FieldType.LABEL_MAP in schema.parts.values()

    def list_targets(self) -> dict[str, str]:
        """Return the additional targets for a Compose."""
        is_map = {name: kind == FieldType.LABEL_MAP for name, kind in self._types.items()}
        return {f"part_{name}": "mask" if is_map[name] else "image" for name in is_map} | {_COVERAGE: "mask"}

    def to_targets(self, record: Fields) -> dict[str, Any]:
        """All must have one size, so a photo of another has its pixels repeated."""
        size = record["image"].shape[1::-1]
        given = {"image": record["image"]}
        for name in self._types.keys() & record.keys():
            given[f"part_{name}"] = _resize(record[name], size, Image.Resampling.NEAREST)
        if self._has_maps:
            given[_COVERAGE] = np.ones(size[::-1], np.uint8)
        return given

    def from_targets(self, record: Fields, made: dict[str, Any]) -> Fields:
        taken, before = {"image": made["image"]}, height_and_width(record["image"])
        for name in self._types.keys() & record.keys():
            part, own = made[f"part_{name}"], height_and_width(record[name])
            if self._types[name] == FieldType.LABEL_MAP:
                values = fill_with_ignore_label(
                    np.asarray(part), np.asarray(made[_COVERAGE]) == 0, self._ignore_label
                )
                part = values if isinstance(part, np.ndarray) else part.new_tensor(values)
            elif own != before:
                if not (isinstance(part, np.ndarray) and part.dtype == np.uint8):
                    raise UsageError(
                        f"{name} has another size than image, so transforms must leave it 8-bit pixels."
                    )
                height, width = (max(1, round(edge * sum(own) / sum(before))) for edge in part.shape[:2])
                part = _resize(part, (width, height), Image.Resampling.BOX)
            taken[name] = part
        return taken


def _resize(pixels: Any, size: tuple[int, int], how: Image.Resampling) -> Any:
    return pixels if pixels.shape[1::-1] == size else np.array(Image.fromarray(pixels).resize(size, how))
