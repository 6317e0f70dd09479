"""A source at a URL must yield what the same files yield on disk."""

import base64
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import lmdb
import numpy as np
import pytest

from packline.core.errors import Reason, Rejected, TransientError, UsageError
from packline.core.items import ArrayLayout, Item
from packline.core.recipe.source import SourceSettings
from packline.sources import open_source
from packline.sources.detection import detect_kind
from packline.storage import objects
from tests.support.sources import JPEG, Listing, json_lines, write, write_zip

PHOTOS = {
    "train/cat/1.jpg": JPEG + b"1",
    "train/cat/1.txt": "a cat",
    "train/dog/é 2+.png": JPEG + b"2",
    "train/dog/bare": JPEG + b"3",
    "train/dog/notes": "no image",
    "val/dog/3.jpg": JPEG + b"4",
    "val/.hidden/4.jpg": JPEG,
    "outside.jpg": JPEG,
}
CAPTIONS = json.dumps(
    {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in (3, 1, 2)],
        "annotations": [{"image_id": 1, "caption": "one"}],
    }
)
COCO = {"annotations/captions_val2017.json": CAPTIONS} | {f"val2017/{n}.jpg": JPEG * n for n in (1, 3, 9)}
TSV = "".join(f"{n}\t{base64.b64encode(JPEG * n).decode()}\n" for n in (1, 2, 3))
TABLE = "file_name,label\na.jpg,1\n./sub/b.jpg,2\n../other/c.jpg,3\ngone.jpg,4\n"


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def zipped(files):
    return write_zip(io.BytesIO(), files).getvalue()


CASES = {
    "folder": ("folder", "", PHOTOS),
    "zip": ("folder", "all.zip", {"all.zip": zipped(PHOTOS)}),
    "coco": ("coco", "", COCO),
    "coco file": ("coco", "annotations/captions_val2017.json", COCO),
    "coco zips": (
        "coco",
        "",
        {
            "annotations_trainval2017.zip": zipped({"annotations/captions_val2017.json": CAPTIONS}),
            "val2017.zip": zipped({"val2017/1.jpg": JPEG, "val2017/2.jpg": JPEG * 2}),
        },
    ),
    "table": (
        "table",
        "t",
        {"t/metadata.csv": TABLE} | dict.fromkeys(["t/a.jpg", "t/sub/b.jpg", "t/x", "other/c.jpg"], JPEG),
    ),
    "tsv": (
        "tsv",
        "",
        {
            "train_imgs.tsv": TSV,
            "train_texts.jsonl": json_lines({"text_id": 1, "text": "a", "image_ids": [2]}),
        },
    ),
    "wide tsv": ("tsv", "test_imgs.tsv", {"test_imgs.tsv": TSV.encode("utf-16")}),
    "arrays": (
        "arrays",
        "",
        {"a.npz": npz(x=np.ones(3)), "b.npz": npz(x=np.zeros(3)), "c.npz": npz(y=1), "d.npz": b"no"},
    ),
}


def listed(path, skip=(), **settings):
    settings = SourceSettings(
        path=str(path), kind=settings.pop("kind", None) or detect_kind(path), **settings
    )
    return Listing(open_source(settings), list(open_source(settings).list_items(frozenset(skip))))


def summary(found):
    with ThreadPoolExecutor(16) as threads:
        data = list(threads.map(found.read, found.good))
    items = [
        (item.id, item.split, item.fields, item.problem and item.problem.reason) for item in found.of(Item)
    ]
    return items, data, found.ignored, found.notices, found.of(ArrayLayout)


def uploaded(s3, files):
    for name, data in files.items():
        s3.put(f"data/{name}", data)
    return f"{s3.url}/data"


@pytest.mark.parametrize("case", CASES)
def test_a_url_yields_what_the_disk_does_while_requests_fail(s3, tmp_path, case):
    kind, inner, files = CASES[case]
    url = f"{s3.put_folder(write(tmp_path, files), 'data')}/{inner}".rstrip("/")
    s3.fail_one_in(5)
    assert detect_kind(url) == kind
    found = listed(url, kind=kind)
    assert len(found.good) >= 2
    assert summary(found) == summary(listed(tmp_path / inner))
    assert s3.failures


@pytest.mark.parametrize("recursive", [True, False])
def test_another_scheme_works_too(tmp_path, recursive):
    write(tmp_path, PHOTOS)
    objects.upload_tree(tmp_path, url := f"memory://{tmp_path}")
    assert summary(listed(url, recursive=recursive)) == summary(listed(tmp_path, recursive=recursive))


def test_a_long_listing_is_paged_and_takes_no_request_for_each_item(s3):
    names = [f"{n:04}/photo.jpg" for n in range(1005)]
    s3.put_many({f"data/{name}": JPEG for name in names})
    s3.put("data/list.jsonl", json_lines(*({"path": name} for name in names)))
    s3.put("data/list.json", json.dumps({"images": [{"id": name, "file_name": name} for name in names]}))
    s3.fail("cut_body", "continuation-token", times=1)
    for kind, inner in [("folder", ""), ("table", "/list.jsonl"), ("coco", "/list.json")]:
        s3.requests.clear()
        assert list(listed(f"{s3.url}/data{inner}", kind=kind).good) == names
        assert len(s3.requests) < len(names) / 10
    assert s3.failures == 1


def test_a_zip_member_takes_one_request_for_its_own_bytes(s3):
    files = {f"{n}.jpg": random.Random(n).randbytes(100_000) for n in range(30)}
    found = listed(uploaded(s3, {"all.zip": zipped(files)}) + "/all.zip")
    assert found.read("0.jpg") == files["0.jpg"]
    s3.requests.clear()
    served = s3.bytes_served
    assert found.read("7.jpg") == files["7.jpg"]
    assert len(s3.requests) == 1
    assert served < 1_200_000 and s3.bytes_served - served < 101_000

    uploaded(s3, {"all.zip": zipped({"7.jpg": JPEG})})
    with pytest.raises(TransientError, match="changed"):
        found.read("7.jpg")
    assert found.read("7.jpg") == JPEG


def test_own_output_is_skipped(s3):
    files = dict.fromkeys(
        ["a.jpg", "now/1.jpg", "old/0a/1.jpg", "old/index/x", "cut/1.jpg", "cut/.work/lease"], JPEG
    )
    files |= {"old/manifest.json": '{"packline": 1}', "site/manifest.json": "{}", "site/index/b.jpg": JPEG}
    url = uploaded(s3, files)
    assert list(listed(url, skip=[f"{url}/now"]).good) == ["a.jpg", "site/index/b.jpg"]


def test_the_fingerprint_follows_the_content(s3):
    before = listed(url := uploaded(s3, {"a.jpg": b"1", "b.jpg": b"1"})).good
    uploaded(s3, {"a.jpg": b"1", "b.jpg": b"2"})
    after = listed(url).good
    assert [before[name].fingerprint == after[name].fingerprint for name in after] == [True, False]


def test_only_an_objects_own_fault_rejects_it(s3):
    names = ["gone.jpg", "denied.jpg", "large.jpg", "slow.jpg", "key.jpg"]
    found = listed(url := uploaded(s3, dict.fromkeys(names, JPEG)), max_bytes=5)
    s3.client.delete_object(Bucket=s3.name, Key="data/gone.jpg")
    for fault, word in [("denied", "denied.jpg"), ("slow_down", "slow.jpg"), ("bad_key", "/key.")]:
        s3.fail(fault, word)
    for name, reason in zip(names, [Reason.MISSING, Reason.UNREADABLE, Reason.TOO_LARGE], strict=False):
        with pytest.raises(Rejected) as caught:
            found.read(name)
        assert caught.value.reason is reason
    with pytest.raises(TransientError):
        found.read("slow.jpg")
    with pytest.raises(UsageError, match="credentials"):
        found.read("key.jpg")
    s3.put("data/key.txt", b"a caption")
    with pytest.raises(UsageError, match="credentials"):
        listed(url)


def test_a_table_reaches_only_into_its_own_bucket(s3, tmp_path):
    s3.put("far/a.jpg", JPEG)
    paths = [
        f"{s3.url}/far/a.jpg",
        "s3://other/a.jpg",
        str(write(tmp_path, {"a.jpg": JPEG}) / "a.jpg"),
        "\udcff/a",
    ]
    table = "".join(json.dumps({"path": path}) + "\n" for path in paths)
    found = listed(uploaded(s3, {"t.jsonl": table}) + "/t.jsonl")
    assert [found.read(id) for id in found.good] == [JPEG]
    assert list(found.bad) == paths[1:]


@pytest.mark.parametrize("kind", ["lsun", "store"])
def test_a_store_is_read_from_a_copy(s3, tmp_path, kind):
    keys = [f"{n:040x}" if kind == "lsun" else f"256-{n:05}" for n in range(20)]
    with lmdb.open(str(tmp_path), lib_version=0) as store, store.begin(write=True) as writing:
        for key in keys:
            writing.put(key.encode(), JPEG + key.encode())
        writing.put(b"length", b"20")
    url = s3.put_folder(tmp_path, "data")
    assert detect_kind(url) == kind
    assert summary(listed(url))[1] == [JPEG + key.encode() for key in keys]
