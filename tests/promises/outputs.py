"""The archive of a release's outputs.

sources/, grown/    the sources, and the same with two more images
outputs/CASE/out    what the release packed from `sources/`
cases.json          each case's source and flags, and what the release read from it, before and after growing
"""

import hashlib
import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np

import packline
from tests.promises import labelled_sources
from tests.support.commands import succeeds
from tests.support.data import photo
from tests.support.scenes import write_coco

RELEASES = Path(__file__).parent / "releases"

_PHOTOS = "--valid 0.4 --size"
_COCO = "--set source.masks=true --resize short_edge --size"
_SHARDS = "--set output.shard_records=2"
_SINGLE = "--set output.single=true"
_COPIES = "--set augment.transforms=[HorizontalFlip,VerticalFlip] --set augment.copies=2"
_CASES = {
    "lmdb": ("photos", f"--format lmdb {_PHOTOS} 8,16"),
    "infinitygan": ("photos", f"--format infinitygan {_PHOTOS} 16"),
    "diffae": ("photos", f"--format diffae {_PHOTOS} 16"),
    "stylegan2": ("photos", f"--format stylegan2 {_PHOTOS} 8,16"),
    "folder": ("photos", f"--format folder {_PHOTOS} 16"),
    "virtex": ("photos", f"--format virtex {_PHOTOS} 16"),
    "cn-clip": ("photos", "--format cn-clip --valid 0.4"),
    "tfrecord": ("photos", f"--format tfrecord {_PHOTOS} 16 {_SHARDS}"),
    "webdataset": ("photos", f"--format webdataset {_PHOTOS} 16 {_SHARDS}"),
    "lmdb-coco": ("coco", f"--format lmdb {_COCO} 16,32"),
    "tfrecord-coco": ("coco", f"--format tfrecord {_COCO} 32 {_SHARDS}"),
    "webdataset-coco": ("coco", f"--format webdataset {_COCO} 32 {_SHARDS}"),
    "lmdb-single-copies": ("coco-train", f"--format lmdb {_COCO} 16,32 {_SINGLE} {_COPIES}"),
    "tfrecord-single-copies": ("coco-train", f"--format tfrecord {_COCO} 32 {_SINGLE} {_COPIES}"),
    "webdataset-single-copies": ("coco-train", f"--format webdataset {_COCO} 32 {_SINGLE} {_COPIES}"),
    "parquet": ("photos", f"--format parquet {_PHOTOS} 16"),
    "imagefolder": ("photos", f"--format imagefolder {_PHOTOS} 16"),
    "lmdb-buckets": ("photos", "--resize buckets --size 16 --set resize.step=4 --set filter.min_size=4"),
    "lmdb-range": ("photos", f"{_PHOTOS} 16 --set image.icc=srgb --set image.range=[0,4095] --shuffle"),
    "yolo-masks": ("coco", f"--format yolo {_COCO} 32"),
    "coco-masks": ("coco", f"--format coco {_COCO} 32"),
    "tf-detection-masks": ("coco", f"--format tf-detection {_COCO} 32"),
    "parquet-masks": ("coco", f"--format parquet {_COCO} 32"),
    "lmdb-captions": ("coco", "--size 32"),
    "lmdb-polygons-copies": ("polygons", f"--size 32 {_COPIES}"),
    "yolo-polygons": ("polygons", "--format yolo --size 32"),
    "lmdb-pose": ("pose", "--size 32"),
    "lmdb-voc": ("voc", "--size 32 --resize pad"),
    "lmdb-table": ("table", "--size 32 --set source.box_format=xywh"),
    "lmdb-label-maps": ("label-maps", "--size 32 --resize pad"),
    "basicsr": ("pairs", "--format basicsr"),
}


def write_photos(folder, more=()):
    """Class folders with captions, and one file that is rejected."""
    for number in (0, 1, 3, 4, 5, 7, 8, *more):
        path = folder / ("cat", "dög")[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo(number, (24, 18)))
        path.with_suffix(".txt").write_text(f'picture {number}, "boxes": 猫', "utf-8")
    (folder / "cat/bad.jpg").write_text("no picture")
    return folder


def _write_sources(folder):
    write_photos(folder / "sources/photos")
    write_photos(folder / "grown/photos", more=(2, 9))
    write_coco(folder / "sources/coco", {"train": [1, 3, 4], "val": [6, 7]})
    write_coco(folder / "grown/coco", {"train": [1, 2, 3, 4], "val": [6, 7, 8]})
    write_coco(folder / "sources/coco-train", {"train": [1, 3]})
    write_coco(folder / "grown/coco-train", {"train": [1, 2, 3, 4]})
    for name, write in labelled_sources.WRITERS.items():
        write(folder / "sources" / name, [1, 3, 4])
        write(folder / "grown" / name, [1, 2, 3, 4, 8])
    for path in folder.rglob("*"):
        os.utime(path, (10**9, 10**9))


def plain(record):
    """As JSON can hold it: an array becomes its type, shape and digest."""

    def described(array):
        assert isinstance(array, np.ndarray), array
        return f"{array.dtype} {array.shape} {hashlib.sha1(array.tobytes()).hexdigest()}"

    return json.loads(json.dumps(record, default=described))


def read(output, views):
    """The records of each view, which is a split and a size, as in `train 16`."""
    return {
        view: list(map(plain, packline.open(output, split, int(size) if size.isdigit() else None)))
        for view in views
        for split, size in [view.split()]
    }


def _packed(source, output, flags):
    succeeds("pack", source, "-o", output, *flags)
    splits = succeeds("inspect", output)["splits"]
    return read(
        output, [f"{name} {size}" for name, split in splits.items() for size in split["sizes"] or ["full"]]
    )


def keep(folder, archive_path):
    _write_sources(folder)
    cases = {}
    for name, (source, flags) in _CASES.items():
        flags, home = flags.split(), folder / "outputs" / name
        records = _packed(folder / "sources" / source, home / "out", flags)
        copy = shutil.copytree(home, folder.parent / "growing" / name)
        grown = _packed(folder / "grown" / source, copy / "out", flags)
        cases[name] = {"source": source, "flags": flags, "records": records, "grown": grown}
    (folder / "cases.json").write_text(json.dumps(cases))
    for path in (*folder.rglob("manifest.json"), *folder.rglob("report.json")):
        path.write_text(path.read_text().replace(str(folder), "/data"))

    def anonymous(member):
        if member.name.endswith((".work", "report.html")):
            return None
        assert not member.isfile() or bytes(folder.parent) not in (folder / member.name).read_bytes(), (
            member.name
        )
        return member.replace(mtime=10**9, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive_path, "x:xz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def kept_cases():
    """Each release's commit with each of its cases."""
    for path in sorted(RELEASES.glob("*.tar.xz")):
        with tarfile.open(path) as archive:
            yield from (
                (path.name.split(".")[0], name) for name in json.load(archive.extractfile("cases.json"))
            )


class Released:
    """One case, unpacked."""

    def __init__(self, folder, commit, name):
        with tarfile.open(RELEASES / f"{commit}.tar.xz") as archive:
            wanted = ("cases.json", "sources/", "grown/", f"outputs/{name}/")
            archive.extractall(folder, [one for one in archive if one.name.startswith(wanted)], filter="data")
        case = json.loads((folder / "cases.json").read_text())[name]
        self.records, self.grown_records, self._flags = case["records"], case["grown"], case["flags"]
        self.source, self.grown_source = (folder / age / case["source"] for age in ("sources", "grown"))
        self.output = folder / "outputs" / name / "out"
        self.case, self.is_augmented = (commit, name), name.endswith("-copies")
        (self.manifest,) = self.output.parent.rglob("manifest.json")

    def pack(self, source):
        return ["pack", str(source), "-o", str(self.output), "--workers", "1", *self._flags]

    def read(self):
        return read(self.output, self.records)

    def added(self):
        """The SHA-1 of the photos that the grown source adds."""

        def images(source):
            paths = (path for path in source.rglob("*.[jp][pn]g") if path.parent.name != "masks")
            return {path.relative_to(source): path.read_bytes() for path in paths}

        old, new = images(self.source), images(self.grown_source)
        assert len(new) > len(old)
        return sorted(hashlib.sha1(new[name]).hexdigest() for name in new.keys() - old.keys())
