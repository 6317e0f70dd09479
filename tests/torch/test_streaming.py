import os
import subprocess
import sys
import threading

import pytest

import packline
from packline.storage import retries
from packline.storage.disk import measure_disk_usage
from packline.storage.file_cache import FileCache
from packline.storage.urls import cache_folder
from packline.torch import loader
from tests.support.commands import succeeds
from tests.support.data import write_photos

COUNT = 240


@pytest.fixture
def pack(server, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(retries, "sleep", lambda seconds: None)

    def pack(form, count=COUNT):
        write_photos(tmp_path / "in/train", count)
        write_photos(tmp_path / "in/valid", [1000])
        shards = ["--set", "output.shard_records=10"] * (form != "lmdb")
        succeeds("pack", tmp_path / "in", "-o", f"{s3.url}/out", "--format", form, "--workers", 1, *shards)
        s3.requests.clear()
        return f"{s3.url}/out"

    return pack


def shard_requests(s3):
    return [one for one in map(str, s3.requests) if "/out/train/" in one]


def test_an_epoch_through_a_small_cache(pack, s3):
    url = pack("tfrecord")
    size = sum(len(s3.get(key)) for key in s3.keys() if key.startswith("out/train/"))  # noqa: SIM118
    for share in (4, 100):
        ranks = [
            loader(url, batch_size=2, workers=0, cache=size // share, rank=rank, world_size=2)
            for rank in range(2)
        ]
        s3.requests.clear()
        served, ids = s3.bytes_served, []
        for step in zip(*ranks, strict=True):
            assert ids or len(shard_requests(s3)) < 12
            ids += [id for batch in step for id in batch["id"]]
            with FileCache(cache_folder() / "shards", 0)._locked():
                assert measure_disk_usage(cache_folder() / "shards") <= size // 4
        assert len(ids) == len(set(ids)) == COUNT and s3.bytes_served - served <= 1.2 * size
        assert share == 100 or len(shard_requests(s3)) < 60
    assert "valid" not in str(s3.requests)


def test_damage_is_fetched_again_faults_are_retried_and_a_repack_is_noticed(pack, s3):
    url = pack("webdataset", 20)
    s3.fail_one_in(4)
    expected = [one["image"].tobytes() for one in packline.open(url)]
    for number, shard in enumerate((cache_folder() / "shards").iterdir()):
        shard.write_bytes(bytes(shard.stat().st_size * number))
    s3.requests.clear()
    found = [
        one.permute(1, 2, 0).numpy().tobytes()
        for batch in loader(url, shuffle=False, workers=1)
        for one in batch["image"]
    ]
    assert found == expected and len(set(shard_requests(s3))) == 2

    s3.fail_one_in(10**9)
    for shard in (cache_folder() / "shards").iterdir():
        shard.unlink()
    whole = s3.get(key := "out/train/train-000001.tar")
    s3.put(key, whole[::-1])
    with pytest.raises(packline.DataError, match=r"train-000001\.tar is not the shard"):
        list(loader(url, workers=0))
    s3.put(key, whole)
    data = packline.open(url)
    pack("webdataset", 21)
    with pytest.raises(packline.DataError, match="packed again"):
        list(data)


def test_an_lmdb_is_copied_whole_but_only_its_split(pack, s3):
    url = pack("lmdb", 3)
    with pytest.warns(UserWarning, match="whole local copy"):
        assert len(list(packline.open(url, cache="1kB"))) == 3
    assert "out/valid" not in str(s3.requests)
    assert len(packline.open(url, "valid")) == 1


def test_a_killed_fetch_leaves_the_cache_usable_and_two_fetch_once(tmp_path):
    killed = f"FileCache(Path({str(tmp_path)!r}), 10).fetch('a', 10, lambda draft: os.kill(os.getpid(), 9))"
    imports = "import os; from pathlib import Path; from packline.storage.file_cache import FileCache"
    assert subprocess.run([sys.executable, "-c", f"{imports}; {killed}"]).returncode == -9
    cache, fills = FileCache(tmp_path, 10), []
    other = threading.Thread(target=lambda: cache.fetch("b", 10, fills.append))

    def fill(draft):
        other.start()
        fills.append(draft.write_bytes(b"0123456789"))

    cache.fetch("b", 10, fill)
    other.join()
    assert (fills, os.listdir(tmp_path)) == ([10], ["b"])
