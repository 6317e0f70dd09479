"""Hand a record's parts and keypoints to albumentations, and take them back."""

from typing import Any

import numpy as np
from PIL import Image

from packline.core.errors import UsageError
from packline.core.schema import Fields, FieldType, Schema
from packline.imaging import keypoints
from packline.imaging.label_maps import ignoring

_NEAREST = 0  # OpenCV's number
# A mask of ones goes along, and shows where a transform has added a border.
_COVERAGE = "coverage"
# So do three points near the middle, which show whether it has mirrored the picture.
_PROBE = np.array([[0, 0], [0.25, 0], [0, 0.25]])


def height_and_width(image: Any) -> tuple[int, int]:
    """Of an array, or of the tensor that a last transform has made of it."""
    height, width = image.shape[:2] if isinstance(image, np.ndarray) else image.shape[-2:]
    return height, width


class PartTargets:
    def __init__(self, schema: Schema, ignore_label: int) -> None:
        self._types, self._ignore_label = schema.parts, ignore_label
        self._has_maps = FieldType.LABEL_MAP in schema.parts.values()

    def options(self) -> dict[str, Any]:
        """For a Compose."""
        if not self._types:
            return {}
        kinds = {
            f"part_{name}": "mask" if kind is FieldType.LABEL_MAP else "image"
            for name, kind in self._types.items()
        }
        return {"additional_targets": {**kinds, _COVERAGE: "mask"}, "mask_interpolation": _NEAREST}

    def given(self, record: Fields) -> dict[str, Any]:
        """All must have one size, so a photo of another has its pixels repeated."""
        size = record["image"].shape[1::-1]
        given = {"image": record["image"]}
        for name in self._types.keys() & record.keys():
            given[f"part_{name}"] = _resized(record[name], size, Image.Resampling.NEAREST)
        if self._has_maps:
            given[_COVERAGE] = np.ones(size[::-1], np.uint8)
        return given

    def taken(self, record: Fields, made: dict[str, Any]) -> Fields:
        taken, before = {"image": made["image"]}, height_and_width(record["image"])
        for name in self._types.keys() & record.keys():
            part, own = made[f"part_{name}"], height_and_width(record[name])
            if self._types[name] is FieldType.LABEL_MAP:
                values = ignoring(np.asarray(part), np.asarray(made[_COVERAGE]) == 0, self._ignore_label)
                part = values if isinstance(part, np.ndarray) else part.new_tensor(values)
            elif own != before:
                if not (isinstance(part, np.ndarray) and part.dtype == np.uint8):
                    raise UsageError(
                        f"{name} has another size than image, so transforms must leave it 8-bit pixels."
                    )
                height, width = (max(1, round(edge * sum(own) / sum(before))) for edge in part.shape[:2])
                part = _resized(part, (width, height), Image.Resampling.BOX)
            taken[name] = part
        return taken


def _resized(pixels: Any, size: tuple[int, int], how: Image.Resampling) -> Any:
    return pixels if pixels.shape[1::-1] == size else np.array(Image.fromarray(pixels).resize(size, how))


def given_points(record: Fields, schema: Schema) -> dict[str, Any]:
    """albumentations counts from the first pixel's centre, and a record from its corner."""
    rows = [keypoints.as_rows(points)[:, :2] for points in record.get(schema.keypoints or "", ())]
    places = np.vstack([_PROBE + np.array(record["image"].shape[1::-1]) / 2, *rows]) - 0.5
    return {"keypoints": places.astype(np.float32), "points": list(range(len(places)))}


def taken_points(record: Fields, schema: Schema, made: dict[str, Any]) -> list[list[float]]:
    objects = [keypoints.as_rows(points) for points in record[schema.keypoints or ""]]
    height, width = height_and_width(made["image"])
    places = np.full((len(_PROBE) + sum(map(len, objects)), 2), np.nan)
    # A mirrored border repeats points, and a dropout takes some away.
    for number, place in zip(made["points"][::-1], np.asarray(made["keypoints"])[::-1], strict=True):
        places[int(number)] = place[:2] + 0.5
    probe, *own = np.split(places, np.cumsum([len(_PROBE), *map(len, objects)])[:-1])
    moved = [
        keypoints.within(at, rows[:, 2], (0, 0, width, height)) for at, rows in zip(own, objects, strict=True)
    ]
    (across_x, across_y), (down_x, down_y) = probe[1:] - probe[0]
    is_mirrored = across_x * down_y < across_y * down_x
    return schema.mirrored(record | {str(schema.keypoints): moved}) if is_mirrored else moved
