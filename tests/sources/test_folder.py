import json
import os
import subprocess
import sys
import zipfile

import pytest

from packline.core.errors import DataError, Rejected, UsageError
from packline.core.plugins import SOURCES, list_plugins
from packline.sources.detection import detect_kind
from tests.support.sources import JPEG, listed, write, write_zip

PETS = {
    "train/dog/1.JPEG": JPEG + b"1",
    "train/dog/1.txt": "A dog,\r\nrunning.\r\n".encode("utf-16"),
    "train/cat/deep/猫 [é].jfif": JPEG,
    "Val/dog/no-extension": JPEG,
    "sample.png": JPEG,
    "train/README": "words",
    "train/alone.txt": "words",
    "train/dog/._1.jpg": "junk",
    "train/dog/Thumbs.db": "junk",
    "train/.ipynb_checkpoints/1.jpg": JPEG,
    "__MACOSX/train/2.jpg": JPEG,
}


@pytest.mark.parametrize("form", ["folder", "zip", "wrapped zip", "windows zip"])
def test_splits_labels_captions_and_strays(tmp_path, form):
    names = {"wrapped zip": lambda name: f"pets/{name}", "windows zip": lambda name: name.replace("/", "\\")}
    files = {names.get(form, str)(name): content for name, content in PETS.items()}
    path = write(tmp_path, files) if form == "folder" else write_zip(tmp_path / "pets.zip", files)
    found = listed(detect_kind(path), path)
    assert [(id, item.split, item.fields) for id, item in found.good.items()] == [
        ("Val/dog/no-extension", "valid", {"label": 1, "class": "dog", "captions": []}),
        ("train/cat/deep/猫 [é].jfif", "train", {"label": 0, "class": "cat", "captions": []}),
        ("train/dog/1.JPEG", "train", {"label": 1, "class": "dog", "captions": ["A dog,\nrunning."]}),
    ]
    assert (found.bad, found.ignored) == ({}, 7)
    assert "sample.png" in found.notices
    assert found.read("train/dog/1.JPEG") == JPEG + b"1"


def test_order_is_that_of_the_whole_path_as_a_string(tmp_path):
    names = ["a/z.jpg", "a.jpg", "a-b/c.jpg", "B.jpg", "10.jpg", "9.jpg", "é.jpg"]
    found = listed("folder", write(tmp_path, dict.fromkeys(names, JPEG)))
    assert list(found.good) == sorted(names)
    assert "no label" in found.notices


def test_without_recursion_there_are_no_splits_or_labels(tmp_path):
    found = listed("folder", write(tmp_path, PETS), recursive=False)
    assert [(id, item.split, item.fields) for id, item in found.good.items()] == [("sample.png", None, {})]


def test_a_zip_of_one_split_keeps_it(tmp_path):
    found = listed("folder", write_zip(tmp_path / "a.zip", {"test/a.jpg": JPEG}))
    assert found.good["test/a.jpg"].split == "test"


def test_links_are_followed_but_loops_pipes_and_devices_are_strays(tmp_path):
    root = write(tmp_path, {"in/a/1.jpg": JPEG, "elsewhere/2.jpg": JPEG}) / "in"
    links = {"b": "../elsewhere", "a/up": "..", "a/out": "../..", "a/self.jpg": "self.jpg"}
    for name, target in (links | {"a/zero.jpg": "/dev/zero", "a/broken.jpg": "nowhere"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "a/pipe.jpg")
    found = listed("folder", root)
    assert list(found.good) == ["a/1.jpg", "b/2.jpg"]
    assert (found.bad, found.ignored) == ({"a/broken.jpg": "missing: a/broken.jpg is a broken link"}, 5)


def test_own_output_is_skipped(tmp_path):
    files = {f"{name}/1.png": JPEG for name in ("new", "old", "busy", "x.lmdb.packline", "theirs")}
    files |= {
        "old/manifest.json": '{\n "packline": 1}',
        "busy/.work/packline.lock": "",
        "theirs/manifest.json": "{}",
    }
    found = listed("folder", write(tmp_path, files), skip=[tmp_path / "new", tmp_path / "not yet"])
    assert (found.fields, found.ignored) == ({"theirs/1.png": {"label": 0, "class": "theirs"}}, 5)


def test_a_caption_in_another_encoding_rejects_only_its_image(tmp_path):
    found = listed("folder", write(tmp_path, {"a.jpg": JPEG, "a.txt": b"caf\xe9", "b.jpg": JPEG}))
    assert "a.txt is not UTF-8" in found.bad["a.jpg"]
    assert list(found.good) == ["b.jpg"]


@pytest.mark.parametrize("becomes", [None, os.mkfifo, os.mkdir])
def test_a_file_that_vanishes_is_missing(tmp_path, becomes):
    found = listed("folder", write(tmp_path, {"a.jpg": JPEG}))
    (tmp_path / "a.jpg").unlink()
    if becomes:
        becomes(tmp_path / "a.jpg")
    with pytest.raises(Rejected, match="missing"):
        found.read("a.jpg")


def test_reading_stops_at_the_limit(tmp_path):
    files = {"big.jpg": bytes(1001), "fits.jpg": bytes(1000)}
    for path in (write(tmp_path / "a", files), write_zip(tmp_path / "a.zip", files)):
        found = listed("folder", path, max_bytes=1000)
        assert found.read("fits.jpg") == bytes(1000)
        with pytest.raises(Rejected, match=r"too_large.*source\.max_bytes"):
            found.read("big.jpg")


def test_a_zip_member_that_hides_its_size_is_corrupt(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", bytes(1 << 22))
        archive.getinfo("a.jpg").file_size = 10
    with pytest.raises(Rejected, match="corrupt"):
        listed("folder", tmp_path / "a.zip").read("a.jpg")


def test_a_cut_zip_is_named(tmp_path):
    path = write_zip(tmp_path / "a.zip", PETS)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match=r"a\.zip is cut off"):
        listed(detect_kind(path), path)


@pytest.mark.parametrize("kind", [kind for kind in list_plugins(SOURCES) if kind not in ("store", "merged")])
def test_an_absent_or_wrong_source_is_a_usage_error(tmp_path, kind):
    os.mkfifo(tmp_path / "pipe.csv")
    write(tmp_path, {"notes.json": '{"words": 1}'})
    for name in ("absent", "pipe.csv", "notes.json"):
        with pytest.raises(UsageError, match=name):
            listed(kind, tmp_path / name)


CHILD = """
import json, os
from pathlib import Path
from packline.core.errors import Rejected
from tests.support.sources import listed

os.chdir(os.environ["ROOT"])
if os.getuid() == 0 and "SHUT" in os.environ:
    # Root may read anything. The tree is listed once first, so that every module is loaded.
    listed("folder", Path("."))
    os.setuid(65534)
found = listed("folder", Path("."))
results = found.bad
for id in found.good:
    try:
        results[id] = len(found.read(id))
    except Rejected as problem:
        results[id] = str(problem)
print(json.dumps(results))
"""


def in_child(root, **environment):
    environment = os.environ | environment | {"ROOT": str(root), "PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.check_output([sys.executable, "-c", CHILD], env=environment))


def test_what_may_not_be_read_is_rejected_by_name(tmp_path):
    write(tmp_path, {"a/1.jpg": b"1", "a/2.jpg": b"2", "b/3.jpg": b"3"}).chmod(0o755)
    (tmp_path / "a/2.jpg").chmod(0)
    (tmp_path / "b").chmod(0)
    results = in_child(tmp_path, SHUT="1")
    (tmp_path / "b").chmod(0o755)
    assert results == {
        "a/1.jpg": 1,
        "a/2.jpg": "unreadable: no permission to read a/2.jpg",
        "b/": "unreadable: b/ can't be listed: Permission denied",
    }


def test_ids_do_not_depend_on_the_locale(tmp_path):
    # macOS refuses names that are not UTF-8.
    names = ["猫/猫.jpg"] + ["caf\udce9.jpg"] * (sys.platform == "linux")
    write(tmp_path, dict.fromkeys(names, b"1"))
    assert in_child(tmp_path, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0") == dict.fromkeys(names, 1)
