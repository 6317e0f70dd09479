"""Ultralytics' layout: a text file of objects for each image, and `data.yaml`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from packline.core.items import Record
from packline.core.schema import ClassList, Fields, read_flip
from packline.formats.base import Contents, Format, FormatCapabilities, FormatWriter, Options
from packline.formats.containers.base import ContainerWriter, Entry
from packline.formats.containers.files import FileWriter
from packline.formats.file_names import choose_naming, stem_for
from packline.formats.image_files import ImageFilesReader
from packline.formats.shared import Link, PublishedStore
from packline.imaging.signatures import suffix_for

_FOLDERS = ("images/", "labels/")
# Evaluations ignore these objects, and a row could not say so.
_SKIPPED = ("crowd", "difficult")


class YoloReader(ImageFilesReader):
    folders = _FOLDERS
    label_ending = ".txt"


class YoloWriter(FormatWriter):
    capabilities = FormatCapabilities(
        mode="long_edge",
        keeps_unsized=True,
        holds_alpha=False,
        needs_boxes=True,
        needs_valid=True,
        first_label=0,
        only_fields=frozenset({"labels", "classes", "area_share", *_SKIPPED}),
        annotation_types=frozenset({"boxes", "masks", "keypoints", "polygons", "rotated_boxes"}),
    )
    data_files = "(images|labels)/.*"

    @classmethod
    def store_name(cls, split: str) -> str:
        return "val" if split == "valid" else split

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        schema, names = contents.schema, [name for _, name in contents.classes]
        options = {"names": names, "naming": choose_naming(contents)}
        # Ultralytics' converter for DOTA keeps difficult objects, and that for VOC does not.
        marks = ["crowd"] if "rotated_boxes" in schema.types else _SKIPPED
        if skips := contents.select_filled([name for name in marks if name in schema.types]):
            options["skips"] = skips
            contents.warn(
                f"Objects marked {' or '.join(skips)} get no row, as in Ultralytics' own converters. "
                "packline.open still returns them."
            )
        if not schema.keypoints:
            return options | {"polygons": bool(schema.masks)}
        if schema.masks:
            contents.warn(
                "A row of yolo holds keypoints or an outline, so only packline.open gives the outlines."
            )
        flips = [list(order) for one in schema.skeletons.values() if (order := read_flip(one))]
        lengths = (len(points) // 3 for fields in contents.fields() for points in fields.get("keypoints", ()))
        count = max([*map(len, flips), *set(lengths), 1])
        is_shared = flips and all(flip == flips[0] for flip in flips) and len(flips[0]) == count
        return options | {"points": count} | ({"flip": flips[0]} if is_shared else {})

    def open_container(self) -> ContainerWriter:
        return FileWriter(self.path, _FOLDERS)

    def entries(self, position: int, record: Record) -> list[Entry]:
        from packline.imaging.stored import shape_of

        stem, (image,) = stem_for(self.options["naming"], position, record), record.images
        rows = "".join(f"{' '.join(row)}\n" for row in self._rows(dict(record.fields), shape_of(image)[:2]))
        return [(f"images/{stem}{suffix_for(image)}", image), (f"labels/{stem}.txt", rows.encode())]

    @cached_property
    def _classes(self) -> ClassList:
        return ClassList(enumerate(self.options["names"]))

    def _rows(self, fields: Fields, size: tuple[int, ...]) -> Iterator[list[str]]:
        def shares(values: Sequence[float]) -> list[str]:
            return [f"{min(1, max(0, value / size[at % 2])):.6f}" for at, value in enumerate(values)]

        for at, (x, y, width, height) in enumerate(fields.get("boxes", ())):
            if any(name in fields and fields[name][at] for name in self.options.get("skips", ())):
                continue
            row = shares([x + width / 2, y + height / 2, width, height])
            if self.options.get("polygons"):
                row = shares(outline := self._outline(fields, at))
                # A rotated box may reach past the edge. Ultralytics allows that, if it is no larger than the picture.
                free = [value / size[axis % 2] for axis, value in enumerate(outline)]
                if all(max(free[axis::2]) - min(free[axis::2]) <= 1 for axis in (0, 1)):
                    row = [f"{value:.6f}" for value in free]
            points = fields["keypoints"][at] if "keypoints" in fields else []
            for start in range(0, 3 * self.options.get("points", 0), 3):
                *place, state = points[start : start + 3] or (0, 0, 0)
                row += [*shares(place), str(int(state))]
            label = fields["labels"][at] if "labels" in fields else None
            yield [str(self._classes.find_label(label, fields["classes"][at])), *row]

    def _outline(self, fields: Fields, at: int) -> list[float]:
        from packline.annotations import geometry, objects, rasterize, rle

        if runs := fields.get("masks") and fields["masks"][at]:
            outlines = rasterize.trace_mask(rle.decode_rle(runs))
        else:
            outlines = objects.list_polygons(fields, self.object_schema, at)
        return rasterize.join_outlines(outlines) or geometry.corners(*fields["boxes"][at])

    @classmethod
    def shared_files(cls, stores: Sequence[PublishedStore]) -> Mapping[str, bytes | Link]:
        import yaml

        files: dict[str, bytes | Link] = {}
        data: dict[str, Any] = {}
        for store in stores:
            name = cls.store_name(store.split)
            data[name] = f"images/{name}" if store.has_links else f"{store.place}/images"
            files[f"images/{name}"] = Link(f"{store.place}/images")
            files[f"labels/{name}"] = Link(f"{store.place}/labels", cache=f"labels/{name}.cache")
        # A split that was packed later may know more classes.
        options = max((store.options for store in stores), key=lambda one: len(one["names"]))
        data["names"] = dict(enumerate(options["names"]))
        if "points" in options:
            data["kpt_shape"] = [options["points"], 3]
        if "flip" in options:
            data["flip_idx"] = options["flip"]
        text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
        return files | {"data.yaml": f"# Each pack writes this file anew, so edit a copy.\n{text}".encode()}

    def list_container_files(self) -> list[str]:
        return ["labels.cache"]  # the trainer's, which would be stale in a new store


YOLO = Format(YoloReader, YoloWriter)
