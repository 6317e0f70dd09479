"""COCO's layout: a folder of images, and one file of instances, for each split."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from packline.core.items import Record, StoredRecord
from packline.core.schema import Fields, Schema
from packline.formats.base import Contents, Format, FormatCapabilities, FormatWriter, Options
from packline.formats.containers.base import ContainerWriter, Entry
from packline.formats.containers.files import FileWriter
from packline.formats.file_names import choose_naming, stem_for
from packline.formats.image_files import ImageFilesReader
from packline.formats.shared import Link, PublishedStore
from packline.imaging.signatures import suffix_for

_as_json = json.JSONEncoder(separators=(",", ":")).encode


class CocoReader(ImageFilesReader):
    label_ending = ".json"


class CocoWriter(FormatWriter):
    capabilities = FormatCapabilities(
        mode="long_edge",
        keeps_unsized=True,
        holds_alpha=False,
        needs_boxes=True,
        only_fields=frozenset({"labels", "classes", "crowd", "area_share"}),
        annotation_types=frozenset({"boxes", "masks", "keypoints", "polygons", "rotated_boxes"}),
    )
    data_files = r".*\.(jpg|png|webp|json)"

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        naming, skeletons = choose_naming(contents), contents.schema.skeletons
        own_labels = all(type(label) is int for label, _ in contents.classes)
        categories = []
        for number, (label, name) in enumerate(contents.classes, 1):
            categories.append({"id": label if own_labels else number, "name": name})
            if skeleton := skeletons.get(name) or skeletons.get(""):
                names = skeleton.get("names") or list(map(str, range(len(skeleton.get("flip", ())))))
                categories[-1] |= {"keypoints": names, "skeleton": skeleton.get("edges", [])}
        return {
            "naming": naming,
            "file": f"instances_{contents.split}.json",
            "categories": categories,
            "own_labels": own_labels,
            "own_ids": contents.recipe.copies_in(contents.split) == 1
            and all(type(one) is int for one in contents.ids()),
        }

    def open_container(self) -> ContainerWriter:
        return FileWriter(self.path)

    def entries(self, position: int, record: Record) -> list[Entry]:
        (image,) = record.images
        return [(stem_for(self.options["naming"], position, record) + suffix_for(image), image)]

    def listing_entries(self, records: Iterator[StoredRecord]) -> Iterable[Entry]:
        from PIL import Image

        numbers = {one["name"]: one["id"] for one in self.options["categories"]}
        images: list[str] = []
        annotations: list[str] = []
        for number, record in enumerate(records, 1):
            image_id = record.id if self.options["own_ids"] else number
            with Image.open(self.path / record.keys[0]) as image:
                size = {"width": image.width, "height": image.height}
            images.append(_as_json({"id": image_id, "file_name": record.keys[0], **size}))
            for at, one in enumerate(_describe_objects(record.fields, self.object_schema)):
                fields = record.fields
                label = (
                    fields["labels"][at] if self.options["own_labels"] else numbers.get(fields["classes"][at])
                )
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": label}
                annotations.append(_as_json(ids | one))
        head = _as_json({"info": {}, "licenses": [], "categories": self.options["categories"]})[:-1]
        text = f'{head},"images":[{",".join(images)}],"annotations":[{",".join(annotations)}]}}'
        return [(self.options["file"], text.encode())]

    @classmethod
    def shared_files(cls, stores: Sequence[PublishedStore]) -> Mapping[str, bytes | Link]:
        return {
            f"annotations/{store.options['file']}": Link(
                f"{store.place}/{store.options['file']}", is_file=True
            )
            for store in stores
        }


def _describe_objects(fields: Fields, schema: Schema) -> Iterator[dict[str, Any]]:
    import numpy as np

    from packline.annotations.geometry import corners, signed_area
    from packline.annotations.objects import list_polygons
    from packline.annotations.rle import compress_rle

    for at, box in enumerate(fields.get("boxes", ())):
        one = {
            "bbox": box,
            "area": round(box[2] * box[3] * (("area_share" in fields and fields["area_share"][at]) or 1), 2),
            "iscrowd": fields["crowd"][at] if "crowd" in fields else 0,
        }
        if runs := fields.get("masks") and fields["masks"][at]:
            segmentation = {"size": runs["size"], "counts": compress_rle(runs["counts"])}
            one |= {"area": sum(runs["counts"][1::2]), "segmentation": segmentation}
        elif polygons := list_polygons(fields, schema, at) or [corners(*box)] * ("polygons" in fields):
            area = sum(abs(signed_area(np.reshape(polygon, (-1, 2)))) for polygon in polygons)
            one |= {"area": round(area, 2), "segmentation": polygons}
        if "keypoints" in fields and (points := fields["keypoints"][at]):
            one |= {"keypoints": points, "num_keypoints": sum(state > 0 for state in points[2::3])}
        yield one


COCO = Format(CocoReader, CocoWriter)
