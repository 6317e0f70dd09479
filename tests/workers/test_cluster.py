import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing
from contextvars import copy_context

import pytest

import packline
from packline.workers.cluster import Cluster
from tests.support.commands import refused, succeeds
from tests.support.data import photo, stored, write_photos
from tests.support.local_cluster import local_cluster
from tests.support.processes import descendants, free_port, wait_for
from tests.support.sources import write
from tests.support.spying import CRASHES, WAITS

# A large size makes chunks small, and `short_edge` leaves the pictures as they are.
SETTINGS = {"resize.size": 1000, "resize.mode": "short_edge", "split.valid": 0.2, "run.max_rejects": 1}
SHARDS = {"output.format": "tfrecord", "output.shard_records": 11}


def test_a_cluster_gives_a_local_runs_records_though_a_worker_is_killed(server, spy, s3, tmp_path):
    source = write_photos(tmp_path / "photos", 90)
    (source / "0020.jpg").write_bytes(photo(20) + CRASHES)
    (source / "0060.jpg").write_bytes(photo(60) + WAITS)

    def pack(output, **more):
        return packline.pack(source, output=output, overrides=SETTINGS | more)

    with local_cluster(tmp_path, 2) as cluster, ThreadPoolExecutor(1) as background:
        on_cluster = {"run.cluster": cluster.address}
        running = background.submit(copy_context().run, pack, tmp_path / "lmdb", **on_cluster)
        (child,) = wait_for(lambda: spy.waiting_workers() or (running.done() and running.result()))
        (victim,) = [worker for worker in cluster.workers if child in descendants(worker.pid)]
        victim.kill()
        victim.wait()
        spy.release()
        assert [(one["source"], one["reason"]) for one in running.result()["rejected"]] == [
            ("0020.jpg", "crashed")
        ]

        pack(tmp_path / "shards", **SHARDS, **on_cluster)

        # The cluster's workers run in another folder.
        with chdir(
            write(
                tmp_path / "code",
                {"mine.py": "def some(record): return record if '1' in record['id'] else None"},
            )
        ):
            assert pack(tmp_path / "stepped", steps=["mine:some"], **on_cluster)["excluded"] == 71

        # Here the workers share a bucket with the flow, and not its working folder.
        in_bucket = {"run.work_dir": tmp_path / "work", **on_cluster}
        pack(f"{s3.url}/shards", **SHARDS, **in_bucket)
        shard = s3.get("shards/train/train-003.tfr")
        pack(f"{s3.url}/lmdb", **in_bucket)
        write_photos(source, range(100, 102))
        spy.take_decodes()
        assert pack(f"{s3.url}/shards", **SHARDS, **in_bucket)["processed"] == 2 == len(spy.take_decodes())
        for name in ("shards", "lmdb"):
            succeeds("verify", f"{s3.url}/{name}", "--deep")
        assert not any(descendants(worker.pid) for worker in cluster.workers)

        with (
            closing(Cluster(cluster.address, 1)) as client,
            pytest.raises(packline.UsageError, match="cannot see"),
        ):
            client.check_shared(str(tmp_path / "not-mounted"), str(tmp_path))
        # Each process resolves this to its own working folder, as it would a disk that is not shared.
        os.mkdir(tmp_path / "elsewhere")
        with (
            pytest.MonkeyPatch.context() as patch,
            closing(Cluster(cluster.address, 1)) as client,
            pytest.raises(packline.UsageError, match="does not share"),
        ):
            patch.chdir(tmp_path / "elsewhere")
            client.check_shared(str(source), ".")

    for number in (100, 101):
        (source / f"{number:04}.jpg").unlink()
    pack(tmp_path / "local-lmdb")
    pack(tmp_path / "local-shards", **SHARDS)
    assert stored(tmp_path / "lmdb") == stored(tmp_path / "local-lmdb")
    assert stored(tmp_path / "shards") == stored(tmp_path / "local-shards")
    assert shard == (tmp_path / "local-shards/train/train-003.tfr").read_bytes()


def test_a_scheduler_that_does_not_answer_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setattr("packline.workers.cluster._CONNECT_SECONDS", 0.5)
    address = f"tcp://127.0.0.1:{free_port()}"
    said = refused("pack", write_photos(tmp_path / "photos", 1), "-o", tmp_path / "out", "--cluster", address)
    assert said.startswith(f"No Dask scheduler answers at {address}")
    assert not (tmp_path / "out").exists()
