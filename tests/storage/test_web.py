import base64
import gzip
import hashlib
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest

import packline
from packline.core.errors import TransientError, UsageError
from packline.storage import objects, web
from packline.storage.backend import Denied, get_storage
from packline.storage.remote_path import RemotePath
from tests.support.commands import succeeds
from tests.support.data import photo, stored, write_photos
from tests.support.sources import write, write_zip


class Handler(SimpleHTTPRequestHandler):
    """Python's own server, with a choice of the header that gives a file's version, and of ranges."""

    def log_message(self, *_):
        pass

    def send_head(self):
        site, path = self.server, Path(self.translate_path(self.path))
        site.requests.append((self.command, self.path, self.headers))
        if status := site.statuses.pop(0) if site.statuses else site.refusals.get(self.command):
            return self.send_error(status)
        if not path.is_file() or self.path.endswith("/"):
            return super().send_head()
        data = path.read_bytes()
        md5 = base64.b64encode(hashlib.md5(data).digest()).decode()
        versions = {"ETag": f'"{md5}"', "Digest": f"md5={md5}", "Content-MD5": md5}
        versions["Last-Modified"] = self.date_time_string(path.stat().st_mtime)
        if is_part := site.has_ranges and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            size, data = len(data), data[first : last + 1][: site.longest_part]
        self.send_response(206 if is_part else 200)
        if is_part:
            self.send_header("Content-Range", f"bytes {first}-{first + len(data) - 1}/{size}")
        if site.compresses:
            self.send_header("Content-Encoding", "gzip")
            data, versions["ETag"] = (
                gzip.compress(data),
                f'W/"{md5}"' if self.command == "GET" else f'"{md5}"',
            )
        self.send_header("Content-Length", len(data))
        if site.version:
            self.send_header(site.version, versions[site.version])
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)
        return None


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "site"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as site:
        site.folder, site.url = folder, f"http://127.0.0.1:{site.server_port}"
        site.version, site.has_ranges, site.requests, site.statuses, site.refusals = "ETag", True, [], [], {}
        site.compresses, site.longest_part = False, None
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.mark.parametrize("habit", [{"compresses": True, "has_ranges": False}, {"longest_part": 100}], ids=str)
def test_a_server_may_compress_or_send_less_than_was_asked(site, server, tmp_path, habit):
    vars(site).update(habit)
    succeeds("pack", write_photos(site.folder / "top", 3), "-o", tmp_path / "local")
    succeeds("pack", f"{site.url}/top", "-o", tmp_path / "remote")
    assert stored(tmp_path / "remote") == stored(tmp_path / "local")


@pytest.mark.parametrize("version", ["ETag", "Last-Modified", "Digest", "Content-MD5", None])
def test_a_listing_changes_with_a_file_and_only_then(site, version):
    site.version = version
    os.utime(write(site.folder, {"top/a": b"one"}) / "top/a", (0, 0))
    (first,), (again,) = (list(objects.list_objects(f"{site.url}/top")) for _ in range(2))
    os.utime(write(site.folder, {"top/a": b"two"}) / "top/a", (0, 0))
    (after,) = objects.list_objects(f"{site.url}/top")
    assert first == again != after and (after.name, after.size) == ("a", 3)
    assert RemotePath(f"{site.url}/top/a").open().read() == b"two"
    downloads = [request for request in site.requests if request[:2] == ("GET", "/top/a")]
    assert len(downloads) == (5 if version in ("Last-Modified", None) else 1)


def test_a_large_file_is_known_by_its_time_and_not_downloaded(site, monkeypatch):
    monkeypatch.setattr(web, "PART_BYTES", 2)
    site.version, url = "Last-Modified", f"{site.url}/a"
    os.utime(write(site.folder, {"a": b"one"}) / "a", (0, 0))
    before = RemotePath(url).described
    write(site.folder, {"a": b"two"})
    assert RemotePath(url).described != before
    assert {method for method, *_ in site.requests} == {"HEAD"}


def test_names_are_those_on_the_servers_disk(site):
    files = {"a b+é#?.jpg": b"1", "100%.jpg": b"2", "sub dir/c&d.jpg": b"3"}
    write(site.folder / "my photos", {**files, "e%20f.jpg": b"4"})
    for url in (f"{site.url}/my%20photos", f"{site.url}/my photos"):
        found = {one.name: objects.read(f"{url}/{one.name}") for one in objects.list_objects(url)}
        assert found == {**files, "e%2520f.jpg": b"4"}
    assert (RemotePath(url).is_dir(), RemotePath(url).is_file()) == (True, False)


def test_only_links_below_the_page_are_listed(site):
    links = ["../", "?C=N", "/other/x", "#top", "a#part", "/top/a", "sub", "deep/b", "gone", "%2e%2e/", "//["]
    page = "".join(f'<a href="{link}">' for link in links)
    write(site.folder, {"top/index.html": page, "top/a": "1", "top/sub/c": "2", "top/deep/b": "3"})
    assert [one.name for one in objects.list_objects(f"{site.url}/top")] == ["a", "deep/b", "gone", "sub/c"]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_range_is_that_range_of_that_version(site, has_ranges):
    site.has_ranges, data = has_ranges, bytes(range(251)) * 1000
    write(site.folder, {"a": data})
    url = f"{site.url}/a"
    storage, etag = get_storage(url), RemotePath(url).described.etag
    assert storage.read(url, range(70_000, 200_000), etag) == data[70_000:200_000]
    assert (storage.read_within(url, len(data)), storage.read_within(url, len(data) - 1)) == (data, None)
    write(site.folder, {"a": data[::-1]})
    with pytest.raises(TransientError, match="changed while it was read"):
        storage.read(url, range(5, 9), etag)


def test_a_far_range_is_refused_where_the_server_has_none(site, monkeypatch):
    monkeypatch.setattr(web, "_MOST_SKIPPED_BYTES", 3)
    site.has_ranges = False
    write(site.folder, {"a": b"0123456789"})
    with pytest.raises(UsageError, match="download the file"):
        get_storage(site.url).read(f"{site.url}/a", range(4, 6))


def test_a_servers_fault_is_not_an_absent_file(site):
    write(site.folder, {"a": b"one"})
    url = f"{site.url}/a"
    site.statuses, site.refusals = [503, 429], {"HEAD": 405}
    assert RemotePath(url).described.size == 3
    assert not objects.exists(f"{site.url}/b")
    for status, error in ((500, TransientError), (403, Denied)):
        site.refusals = {"HEAD": status, "GET": status}
        with pytest.raises(error):
            objects.exists(url)
    with pytest.raises(UsageError, match="can only be read"):
        objects.write(url, b"two")


def test_headers_come_from_fsspecs_settings(site, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"X-Team": "vision"}})
    write(site.folder, {"a": b"one"})
    objects.read(f"{site.url}/a")
    assert site.requests[-1][2]["X-Team"] == "vision"


def test_a_changed_photo_is_packed_again_from_a_server_that_gives_no_versions(server, site, tmp_path):
    site.version, site.has_ranges = None, False
    photos = write_photos(site.folder / "photos", 3)
    packline.pack(f"{site.url}/photos", output=tmp_path / "out")
    (photos / "0001.jpg").write_bytes(photo(7))
    assert packline.pack(f"{site.url}/photos", output=tmp_path / "out")["processed"] == 1
    write_zip(site.folder / "photos.zip", {path.name: path.read_bytes() for path in sorted(photos.iterdir())})
    packline.pack(f"{site.url}/photos.zip", output=tmp_path / "fresh")
    assert stored(tmp_path / "out") == stored(tmp_path / "fresh")
