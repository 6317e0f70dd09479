"""Whole packs of lists of URLs."""

import hashlib
import os
import signal
import sqlite3
import threading
from contextlib import closing, suppress

import pyarrow.parquet as pq
import pytest

import packline
from packline.storage import objects
from tests.support.commands import cli, refused, succeeds
from tests.support.data import edit_lmdb, photo, stored
from tests.support.forking import Fork, command
from tests.support.hosts import after, hang_up, reply
from tests.support.local_cluster import local_cluster
from tests.support.processes import all_end, descendants, wait_for
from tests.support.sources import json_lines

pytestmark = pytest.mark.usefixtures("server")
ALLOW = ("--set", "download.allow_hosts=[127.0.0.1, 127.0.0.2]")


@pytest.fixture
def pack(tmp_path):
    """Writes a list, and gives the arguments that pack it."""

    def arguments(urls, *more, out="out"):
        rows = (url if isinstance(url, dict) else {"url": url} for url in urls)
        (tmp_path / "list.jsonl").write_text(json_lines(*rows))
        return "pack", tmp_path / "list.jsonl", "-o", tmp_path / out, "--workers", 1, *ALLOW, *more

    return arguments


def ids_in(output, split="train"):
    return [record["id"] for record in packline.open(output, split=split)]


def test_dead_links_are_accounted_for_and_asked_again_only_if_they_may_recover(hosts, pack, tmp_path):
    host, other, out = hosts(), hosts(2), tmp_path / "out"
    secret = host.url("5.jpg?token=SECRET").replace("//", "//me:SECRET@")
    dead = [
        host.url("gone").replace("//", "//me:SECRET@"),
        other.url("6.jpg", reply(503)),
        "ftp://me:SECRET@a/b",
    ]
    lookalikes = [other.url(f"removed{number}", reply(200, photo(99))) for number in range(10)]
    urls = [*host.urls(range(5)), secret, *dead, *lookalikes]
    outcome = cli(*pack(urls, "--size", 16, "--max-rejects", 0))
    report = outcome.report
    assert (report["found"], report["splits"]["train"]["records"], report["rejected_total"]) == (19, 6, 0)
    by_reason = {"placeholder": 10, "not_found": 1, "server_error": 1, "invalid_url": 1}
    assert report["unavailable"] == {
        "total": 13,
        "by_reason": by_reason,
        "by_host": {"127.0.0.2": 11, "127.0.0.1": 1},
        "table": str(out / "report.urls.parquet"),
    }
    rows = pq.read_table(out / "report.urls.parquet").to_pylist()
    assert [(row["status"], row["position"]) for row in rows[5:7]] == [("stored", 5), ("unavailable", None)]
    assert (len(rows), rows[6]["url"], rows[6]["detail"]) == (19, host.url("gone"), "HTTP 404")
    assert "Unavailable: 13 URLs (10 placeholder" in (out / "report.html").read_text()
    files = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"SECRET" not in files + (outcome.said + str(rows)).encode() and photo(0) not in files
    assert len(host.take_paths()) == 7 and other.take_paths()

    # A link that still fails rewrites nothing.
    host.everything, manifest = reply(404), (out / "manifest.json").read_text()
    assert succeeds(*pack(urls, "--size", 16))["unavailable"]["by_reason"] == by_reason
    assert (set(other.take_paths()), host.seen, (out / "manifest.json").read_text()) == (
        {"/6.jpg"},
        [],
        manifest,
    )

    del other.routes["/6.jpg"]
    report = succeeds(*pack(urls, "--size", 16))
    assert (report["processed"], report["reused"], report["unavailable"]["total"]) == (1, 6, 12)
    assert (other.take_paths(), host.seen) == (["/6.jpg"], [])

    report = succeeds(
        *pack([other.url("7.jpg"), other.url("removed10", reply(200, photo(99))), *urls], "--size", 16)
    )
    assert (report["unavailable"]["by_reason"]["placeholder"], len(ids_in(out))) == (11, 8)
    assert (other.take_paths(), host.seen) == (["/7.jpg", "/removed10"], [])

    before, smaller = stored(out), pack(urls, "--size", 8, "--overwrite")
    assert "6 stored pictures would be lost" in refused(*smaller, status=1)
    assert stored(out) == before
    assert succeeds(*smaller, "--set", "download.drop_dead=true")["splits"]["train"]["records"] == 1


def test_repair_fetches_only_what_was_lost(hosts, pack, tmp_path):
    host, out = hosts(), tmp_path / "out"
    hashes = [hashlib.sha1(photo(number)).hexdigest() for number in (0, 1, 2, 0)]
    rows = [{"url": url, "sha": own} for url, own in zip(host.urls(range(4)), hashes, strict=True)]
    report = succeeds(*pack([*rows, host.url("4.jpg")], "--size", 16, "--set", "download.hash_column=sha"))
    assert report["unavailable"]["by_reason"] == {"wrong_hash": 1}
    whole, _ = stored(out), host.take_paths()
    edit_lmdb(out / "train", {"16-00000001": None, "fields-00000002": None})
    succeeds("repair", out)
    assert (stored(out), host.take_paths()) == (whole, ["/1.jpg"])
    edit_lmdb(out / "train", {"16-00000003": b"other"})
    host.url("4.jpg", reply(200, photo(9)))
    assert "has changed" in refused("repair", out, status=1)


def test_when_nearly_everything_fails_none_is_recorded_as_dead(hosts, pack, tmp_path):
    host = hosts()
    arguments = pack(host.urls(range(25)))
    assert "download.allow_hosts=127.0.0.1" in refused(*arguments[:-2], status=1)
    host.routes = {f"/{number}.jpg": reply(200, b"<html>Log in first") for number in range(1, 25)}
    assert "network may be down" in refused(*arguments, status=1)
    assert not (tmp_path / "out/train").exists()
    host.routes, _ = {}, host.take_paths()
    assert succeeds(*arguments)["splits"]["train"]["records"] == 25
    assert len(host.take_paths()) == 24
    host.everything = hang_up
    assert "network seems to be down" in refused(*pack(host.urls(range(150))), status=1)
    assert len(ids_in(tmp_path / "out")) == 25


def _run(pipe, arguments):
    command(arguments)


def count_rows(paths, table):
    total = 0
    for path in paths:
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
            total += db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    return total


def test_a_killed_run_goes_on_with_the_downloads_that_it_lacks(hosts, pack, tmp_path):
    host, released, work = hosts(), threading.Event(), tmp_path / "out/.work"
    urls = [host.url("held", after(released, reply(200, photo(50)))), *host.urls(range(20)), host.url("gone")]
    options = ("--size", 16, "--format", "webdataset", "--valid", 0.3, "--set", "output.shard_records=5")
    run = Fork(_run, [*map(str, pack(urls, *options))]).process
    try:
        wait_for(lambda: count_rows(work.glob("stages/*/index.sqlite"), "records") == 20)
        wait_for(lambda: count_rows(work.glob("failures-*.sqlite"), "failures") == 1)
    finally:
        workers = descendants(run.pid)
        os.kill(run.pid, signal.SIGKILL)
        run.join()
        all_end(workers)
    released.set()
    host.take_paths()
    succeeds(*pack(urls, *options))
    assert host.take_paths() == ["/held"]
    succeeds(*pack(urls, *options, out="once"))
    assert stored(tmp_path / "out") == stored(tmp_path / "once")


def test_the_records_are_those_of_the_same_files_on_disk(hosts, tmp_path):
    """With boxes, copies in two splits, augmentation, a filter and a file that is cut off."""
    host, files = hosts(), {f"{number}.jpg": photo(number % 9) for number in range(12)}
    files |= {"small.jpg": photo(20, (8, 8)), "cut.jpg": photo(21)[:700]}
    urls = [host.url(name, reply(200, data)) for name, data in files.items()]
    found = []
    for name, places in {"files": files, "urls": urls}.items():
        for file, data in files.items():
            (tmp_path / file).write_bytes(data)
        rows = ({"id": at, "image": one, "boxes": [[1, 2, 3 + at, 4]]} for at, one in enumerate(places))
        (tmp_path / f"{name}.jsonl").write_text(json_lines(*rows))
        keys = (
            "source.box_format=xywh",
            "filter.min_size=10",
            "augment={copies: 2, transforms: [HorizontalFlip]}",
        )
        options = (
            "--size",
            "16,24",
            "--valid",
            0.4,
            "--workers",
            1,
            *(x for key in keys for x in ("--set", key)),
        )
        report = succeeds("pack", tmp_path / f"{name}.jsonl", "-o", tmp_path / name, *options, *ALLOW)
        assert (report["excluded"], report["rejected_total"]) == (1, 1)
        records = (one for split in report["splits"] for one in packline.open(tmp_path / name, split=split))
        found.append([(one["id"], one["image"].tobytes(), str(one["boxes"])) for one in records])
    assert found[0] == found[1]


def test_a_dropped_duplicate_is_not_fetched_again_when_a_link_recovers(hosts, pack):
    host = hosts()
    urls = [*host.urls([0, 1]), host.url("copy", reply(200, photo(1))), host.url("2.jpg", reply(403))]
    succeeds(*(arguments := pack(urls, "--set", "split.duplicates=drop")))
    host.routes, _ = {}, host.take_paths()
    report = succeeds(*arguments)
    assert (report["dropped"], report["splits"]["train"]["records"], host.take_paths()) == (1, 3, ["/2.jpg"])


def test_a_dry_run_and_a_limit_fetch_few(hosts, pack):
    host = hosts()
    report = succeeds(*pack(host.urls(range(100)), "--dry-run"))
    assert report["estimate"]["bytes"] > 100 * 500 and len(host.take_paths()) == 20
    succeeds(*pack(host.urls(range(100)), "--limit", 2, "--format", "parquet"))
    assert host.take_paths() == ["/0.jpg", "/1.jpg"]


def test_on_a_cluster_to_a_bucket(hosts, pack, s3, tmp_path):
    host = hosts()
    arguments = pack([*host.urls(range(5)), host.url("gone")], "--size", 16, "--format", "tfrecord")
    with local_cluster(tmp_path, 1) as cluster:
        objects.upload(arguments[1], listed := f"{s3.url}/list.jsonl")
        report = succeeds("pack", listed, "-o", f"{s3.url}/out", *arguments[4:], "--cluster", cluster.address)
    assert sorted(ids_in(f"{s3.url}/out")) == host.urls(range(5))
    assert objects.exists(report["unavailable"]["table"])
