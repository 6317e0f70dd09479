"""CelebA's lists: attributes, identities, boxes, landmarks and splits. Kaggle has the same as CSV."""

import json
import posixpath
import re
import sqlite3
from collections.abc import Iterator

from packline.core.errors import Rejected, UsageError
from packline.core.items import ListingEntry
from packline.core.schema import Frame
from packline.sources import shapes
from packline.sources.builder import DatasetBuilder
from packline.sources.labelled_images import Labels, gather_labels
from packline.sources.probe import SourceProbe
from packline.sources.shapes import Shape, reject_if_malformed
from packline.sources.sniffing import has_image_suffix
from packline.storage.scratch import open_scratch, to_blob
from packline.storage.trees.base import stem_of

_LIST = re.compile(
    r"(?i)(?:.*/)?(?:list_)?(attr|bbox|landmarks|landmarks_align|identity|eval)_(?:celeba|partition)\.(?:txt|csv)"
)
_POINTS = ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
_SPLITS, _FACE = {"0": "train", "1": "valid", "2": "test"}, "face"
_SCHEMA = "CREATE TABLE rows (image BLOB, kind TEXT, place TEXT, cells TEXT); CREATE INDEX by_image ON rows (image);"


def find_table(probe: SourceProbe) -> str | None:
    paths = probe.paths(".txt", ".csv") if probe.is_tree else [probe.path.name]
    return next(
        (path for path in paths if _LIST.fullmatch(path) and "celeba" in path.lower().rpartition("/")[2]),
        None,
    )


def scan(dataset: DatasetBuilder) -> Iterator[ListingEntry]:
    files = dataset.files
    matches = (_LIST.fullmatch(file.path) for suffix in (".csv", ".txt") for file in files.of_kind(suffix))
    lists = {match[1].lower(): match[0] for match in matches if match}
    is_aligned = any("align" in "/".join(folder).lower() for folder in files.folders)
    is_wild = any("img_celeba" in folder for folder in files.folders)
    if not is_aligned and not is_wild and lists.keys() & {"bbox", "landmarks", "landmarks_align"}:
        raise UsageError(
            "CelebA's landmarks differ for its aligned pictures and for the whole ones, and no folder says which "
            "these are: name theirs img_align_celeba or img_celeba."
        )
    unfit = ("bbox", "landmarks") if is_aligned else ("landmarks_align",)
    with open_scratch(_SCHEMA) as database, gather_labels(dataset) as images:
        headers = {}
        for kind, path in lists.items():
            files.use(path)
            headers[kind] = [] if kind in unfit else _load_list(dataset, database, kind, path)
        images.classes, images.skeletons = [*headers.get("attr", ())], {_FACE: {"names": _POINTS}}
        for file in files.of_kind():
            key = to_blob(stem_of(posixpath.basename(file.path)))
            rows = database.execute("SELECT kind, place, cells FROM rows WHERE image = ?", (key,)).fetchall()
            if rows and (not is_aligned or "align" in file.path.lower()):
                item = file.as_item(file.path, None, {})
                try:
                    labels: Labels | Rejected = _read_rows(rows, images.classes)
                except Rejected as problem:
                    labels = problem
                item.split = next(
                    (_SPLITS.get(json.loads(cells)[0]) for kind, _, cells in rows if kind == "eval"), None
                )
                images.add(item, "", labels)
        yield from images.list_items()
    why = "Images that no list names, or that are also there aligned, are left out"
    yield from files.list_unused(why, "move the aligned ones away to pack the whole ones")


def _load_list(dataset: DatasetBuilder, database: sqlite3.Connection, kind: str, path: str) -> list[str]:
    """Returns the names of its columns. A count of the rows may stand above those."""
    header: list[str] = []
    for number, line in dataset.read_lines(path):
        name, *cells = re.split(r"[\s,;]+", line.replace('"', ""))
        if has_image_suffix(name):
            row = to_blob(stem_of(name)), kind, f"line {number} of {path}", json.dumps(cells or [""])
            database.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", row)
        elif cells:
            header = header or [name] * (name != "image_id") + cells
    return header


def _read_rows(rows: list[tuple[str, str, str]], attributes: list[str]) -> Labels:
    labels = Labels(Frame(upright=False), unused_classes=attributes)
    for kind, where, text in rows:
        with reject_if_malformed(where):
            numbers = shapes.parse_numbers(cells := json.loads(text))
            counts = {"attr": len(attributes), "bbox": 4, "identity": 1, "eval": 1}
            if len(numbers) != counts.get(kind, 2 * len(_POINTS)) or (
                kind == "eval" and cells[0] not in _SPLITS
            ):
                raise ValueError("it has other numbers than that list should")
            if kind == "attr":
                labels.tags = [name for name, value in zip(attributes, numbers, strict=True) if value > 0]
            elif kind == "identity":
                labels.fields["identity"] = int(numbers[0])
            elif kind == "bbox":
                x, y, width, height = numbers
                labels.shapes.append(
                    Shape(_FACE, where, shapes.make_box([x, y, x + width, y + height]), group=0)
                )
            elif kind != "eval":
                points = {name: (*numbers[2 * at : 2 * at + 2], 2) for at, name in enumerate(_POINTS)}
                labels.shapes.append(Shape(_FACE, where, shapes.make_keypoints(points), group=0))
    return labels
