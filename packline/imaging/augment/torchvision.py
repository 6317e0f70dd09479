"""Apply torchvision's transforms to a record. Left to themselves, they pass over arrays and know no boxes."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from packline.core.errors import UsageError
from packline.core.schema import Fields, FieldType, Schema
from packline.imaging.augment.object_targets import Key, ObjectTargets
from packline.imaging.augment.part_targets import height_and_width

_WANT_PILLOW = ("ToTensor", "PILToTensor")
# Points that leave the picture become invisible anyway, and types are needed until the objects are rebuilt.
_DONE_HERE = ("SanitizeKeyPoints", "ClampKeyPoints", "ToPureTensor")
_HOLD_ANYTHING = ("Compose", "Lambda")


def _inner(step: Any) -> list[Any]:
    is_list = isinstance(step, list | tuple) or type(step).__name__ in ("Sequential", "ModuleList")
    return list(step if is_list else getattr(step, "transforms", ()))


def _steps(step: Any) -> Iterator[Any]:
    yield step
    for one in _inner(step):
        yield from _steps(one)


def list_top_steps(given: Any) -> list[Any]:
    """The steps that run one after the other. One such as RandomApply holds steps too, but is a step itself."""
    is_sequence = isinstance(given, list | tuple) or type(given).__name__ in ("Compose", "Sequential")
    return _inner(given) if is_sequence else [given]


def _comes_from(step: Any, package: str) -> bool:
    return any(kind.__module__.startswith(package) for kind in type(step).__mro__)


def is_torchvision(transform: Any) -> bool:
    """A Compose of the user's own functions is a function like any other."""
    return any(
        _comes_from(step, "torchvision.") and type(step).__name__ not in _HOLD_ANYTHING
        for step in _steps(transform)
    )


def _as_v2(step: Any) -> Any:
    """A transform of torchvision's v1 takes only an image. Its namesake in v2 takes the annotations too."""
    import torch
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    name, inner = type(step).__name__, [_as_v2(one) for one in _inner(step)]
    if name in _DONE_HERE:
        return torch.nn.Identity()
    if name in _WANT_PILLOW:
        # These make plain tensors, of which later steps would take only the first for a picture.
        to_float = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
        return v2.Compose([v2.ToImage(), *[to_float] * (name == "ToTensor")])
    if _comes_from(step, "torchvision.transforms.v2"):
        step = copy.copy(step)
        if inner:
            vars(step)["transforms"] = inner
        return step
    if not _comes_from(step, "torchvision.") and inner:
        return v2.Compose(inner)
    if name == "Lambda" or not type(step).__module__.startswith("torchvision.") or not hasattr(v2, name):
        raise UsageError(
            f"{name} cannot move boxes or masks with the image: use a transform of torchvision's v2."
        )
    given = vars(step) | {"transforms": inner}
    return getattr(v2, name)(
        **{key: given[key] for key in inspect.signature(type(step)).parameters if key in given}
    )


class TorchvisionPipeline:
    def __init__(self, given: Any, schema: Schema) -> None:
        from torchvision import transforms

        if any(
            isinstance(step, str | dict) or _comes_from(step, "albumentations.") for step in _steps(given)
        ):
            raise UsageError("transform mixes torchvision and albumentations: use one of them.")
        self._schema, self._has_targets = schema, bool(schema.boxes or schema.parts)
        self._wants_pillow = any(type(step).__name__ in _WANT_PILLOW for step in _steps(given))
        self._ends_pure = any(type(step).__name__ == "ToPureTensor" for step in _steps(given))
        whole = transforms.Compose(list(given)) if isinstance(given, list | tuple) else given
        self._transform = _as_v2(whole) if self._has_targets else whole

    def _photo(self, pixels: Any) -> Any:
        import torch

        return Image.fromarray(pixels) if self._wants_pillow else torch.from_numpy(pixels).permute(2, 0, 1)

    def __call__(self, record: Fields) -> Fields:
        if "image" not in record:
            raise UsageError("torchvision's transforms take images, and this store holds arrays.")
        if not self._has_targets:
            return record | {"image": self._transform(self._photo(record["image"]))}
        pictures = self._wrap_pictures(record)
        if self._schema.boxes_in(record) is None:
            made = dict(self._transform(pictures))
        else:
            made = self._transform_with_objects(pictures, ObjectTargets(record, self._schema))
        return record | (self._to_pure(made) if self._ends_pure else made)

    def _to_pure(self, made: Fields) -> Fields:
        import torch

        return {
            name: one.as_subclass(torch.Tensor) if torch.is_tensor(one) else one for name, one in made.items()
        }

    def _wrap_pictures(self, record: Fields) -> Fields:
        from torchvision import tv_tensors

        schema, size, given = self._schema, height_and_width(record["image"]), {}
        for name in ("image", *filter(record.__contains__, schema.parts)):
            if height_and_width(record[name]) != size:
                raise UsageError(f"{name} has another size than image, which only albumentations can keep.")
            if schema.types.get(name) == FieldType.LABEL_MAP:
                values = record[name].astype(np.uint8 if record[name].itemsize == 1 else np.int32)
                given[name] = tv_tensors.Mask(values if values.ndim == 2 else values.transpose(2, 0, 1))
            else:
                photo = self._photo(record[name])
                given[name] = photo if self._wants_pillow else tv_tensors.Image(photo)
        return given

    def _transform_with_objects(self, pictures: Fields, objects: ObjectTargets) -> Fields:
        import torch
        from torchvision import tv_tensors
        from torchvision.transforms.v2.functional import convert_bounding_box_format, get_size

        size, numbers = get_size(pictures["image"]), objects.numbers
        given = {
            "boxes": tv_tensors.BoundingBoxes(objects.boxes[numbers], format="XYWH", canvas_size=size),
            # A transform that drops boxes drops these too, which shows the objects that are left.
            "labels": torch.tensor(numbers, dtype=torch.int64),
        }
        if len(objects.points):
            given["points"] = tv_tensors.KeyPoints(np.float32(objects.points - 0.5), canvas_size=size)
        # Each field of masks needs one for every box, since they are dropped together.
        masks, blank = dict(zip(objects.mask_keys, objects.masks(), strict=True)), np.zeros(size, np.uint8)
        for name in {name for name, _ in masks}:
            given[name] = tv_tensors.Mask(np.stack([masks.get((name, at), blank) for at in numbers]))
        made = self._transform(pictures | given)

        numbers, (height, width) = made["labels"].tolist(), made["boxes"].canvas_size
        boxes = convert_bounding_box_format(made["boxes"], new_format="XYWH").numpy()
        points = made["points"].numpy().astype(np.float64) + 0.5 if "points" in made else objects.points

        def mask_at(key: Key) -> Any:
            return made[key[0]][numbers.index(key[1])].numpy()

        moved = objects.from_targets(
            numbers, boxes, lambda rows, before, after: points[rows], mask_at, (width, height)
        )
        rows = torch.tensor(moved[str(self._schema.boxes)], dtype=torch.float32).reshape(-1, 4)
        wrapped = tv_tensors.BoundingBoxes(rows, format="XYWH", canvas_size=(height, width))
        return (
            {
                name: tv_tensors.Mask(one) if isinstance(one, np.ndarray) else one
                for name, one in moved.items()
            }
            | {str(self._schema.boxes): convert_bounding_box_format(wrapped, new_format=made["boxes"].format)}
            | {name: made[name] for name in pictures}
        )
