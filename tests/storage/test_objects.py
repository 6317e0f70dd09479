import logging
import random
import socket
import traceback

import pytest

from packline.core.errors import DataError, TransientError, UsageError
from packline.storage import objects, s3_client
from packline.storage import s3 as s3_storage
from packline.storage.backend import PART_BYTES
from packline.storage.urls import cache_folder, check_url_syntax, is_url
from tests.support.s3 import FAULTS, KEY_ID, SECRET, is_private

FILES = {"a.bin": b"one", "deep/er/b c+%20é#[1].bin": b"two", "deep/empty": b""}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=["s3", "file", "memory"])
def url(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3").url + "/top"
    return f"{request.param}://{tmp_path}/top"


def test_urls_are_told_from_paths(monkeypatch, tmp_path):
    assert [is_url(text) for text in ("s3://b/k", "photos", "a/s3://b", "s3:/b")] == [
        True,
        False,
        False,
        False,
    ]
    assert check_url_syntax("S3://bucket/me@2x/") == "s3://bucket/me@2x"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "packline"


@pytest.mark.parametrize(
    "text",
    [
        "abfss://me:hush@b/k",
        "https://hush@b/k",
        "s3://me:hush@b/k",
        "s3://me:hush/hush@b/k",
        "s3://b/k?sig=hush",
        "s3://",
    ],
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(text):
    with pytest.raises(UsageError) as caught:
        check_url_syntax(text)
    assert "hush" not in str(caught.value)


def test_a_folder_goes_there_and_back(url, tmp_path):
    objects.upload_tree(write_files(tmp_path / "in", FILES), f"{url}/one")
    objects.write(f"{url}/one-more", b"beside")
    objects.copy_tree(f"{url}/one", f"{url}/two")
    objects.delete(f"{url}/one")
    objects.delete(f"{url}/never")

    listed = {one.name: one.size for one in objects.list_objects(f"{url}/two")}
    assert listed == {name: len(data) for name, data in FILES.items()}
    assert objects.list_names(f"{url}/two") == ["a.bin", "deep"]
    assert [objects.exists(f"{url}/{name}") for name in ("one", "one-more", "two", "tw")] == [
        False,
        True,
        True,
        False,
    ]
    objects.download_tree(f"{url}/two", tmp_path / "out")
    assert files_in(tmp_path / "out") == FILES


def test_one_object_is_a_tree_too(url, tmp_path):
    objects.upload_tree(write_files(tmp_path, FILES) / "a.bin", f"{url}/a")
    objects.copy_tree(f"{url}/a", f"{url}/b")
    objects.download_tree(f"{url}/b", tmp_path / "b")
    assert (tmp_path / "b").read_bytes() == objects.read(f"{url}/b") == b"one"
    (before,) = objects.list_objects(f"{url}/b")
    objects.write(f"{url}/b", b"other")
    (after,) = objects.list_objects(f"{url}/b")
    assert (before.name, after.name, after.size) == ("", "", 5)
    objects.delete(f"{url}/b")
    assert objects.list_names(url) == ["a"]


def test_what_is_absent_is_not_found(url, tmp_path):
    for call in (objects.download, objects.download_tree, lambda source, _: objects.read(source)):
        with pytest.raises(FileNotFoundError):
            call(f"{url}/absent", tmp_path / "file")
    assert list(tmp_path.iterdir()) == objects.list_names(url) == []


def test_folder_markers_are_not_listed_but_are_deleted(s3):
    for key in ("top/", "top/sub/", "top/sub/a"):
        s3.put(key, b"")
    assert [one.name for one in objects.list_objects(f"{s3.url}/top")] == ["sub/a"]
    assert objects.list_names(f"{s3.url}/top") == ["sub"]
    objects.delete(f"{s3.url}/top")
    assert s3.keys() == []


def test_a_name_cannot_lead_out_of_the_folder(s3, tmp_path):
    s3.put("top/../outside", b"x")
    with pytest.raises(DataError, match="rename or delete"):
        objects.download_tree(f"{s3.url}/top", tmp_path / "in")
    assert files_in(tmp_path) == {}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_kind_of_fault_is_retried(s3, fault):
    s3.fail(fault, "PUT", times=2)
    s3.fail(fault, "GET", "/k/a", times=2)
    s3.fail(fault, "list-type", times=2)
    objects.write(f"{s3.url}/k/a", b"0123456789")
    assert objects.read(f"{s3.url}/k/a") == b"0123456789"
    assert [one.name for one in objects.list_objects(f"{s3.url}/k")] == ["a"]
    assert s3.failures == 6


def test_nothing_is_lost_while_requests_fail(s3, tmp_path):
    files = {f"{n % 3}/{n}": random.Random(n).randbytes(500) for n in range(40)}
    s3.fail_one_in(8)
    objects.upload_tree(write_files(tmp_path / "in", files), f"{s3.url}/a")
    objects.copy_tree(f"{s3.url}/a", f"{s3.url}/b")
    objects.delete(f"{s3.url}/a")
    objects.download_tree(f"{s3.url}/b", tmp_path / "out")
    assert files_in(tmp_path / "out") == files
    assert len(s3.keys()) == 40
    assert s3.failures >= len(FAULTS)


def test_a_large_file_travels_in_parts_whose_answers_get_lost(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(s3_storage, "_COPY_PART_BYTES", PART_BYTES)
    data = random.Random(0).randbytes(PART_BYTES + 1000)
    (tmp_path / "big").write_bytes(data)
    s3.fail("reset_after", "partNumber=2", times=1)
    s3.fail("reset_after", "POST", "uploadId", times=1)
    s3.fail("cut_body", "GET", "/copy", times=1)
    objects.upload(tmp_path / "big", f"{s3.url}/big")
    objects.copy_tree(f"{s3.url}/big", f"{s3.url}/copy")
    objects.download(f"{s3.url}/copy", tmp_path / "back")
    assert s3.get("copy") == (tmp_path / "back").read_bytes() == data
    assert [one.etag[-2:] for one in objects.list_objects(s3.url)] == ["-2", "-2"]
    assert s3.failures == 3


def test_a_failed_upload_is_aborted(s3, tmp_path):
    (tmp_path / "big").write_bytes(bytes(PART_BYTES + 1))
    s3.fail("internal_error", "partNumber=2")
    with pytest.raises(TransientError):
        objects.upload(tmp_path / "big", f"{s3.url}/big")
    assert s3.keys() == s3.client.list_multipart_uploads(Bucket=s3.name).get("Uploads", []) == []


def test_a_lasting_fault_backs_off_and_leaves_the_old_file(s3, tmp_path, pauses):
    s3.put("a", b"new")
    (tmp_path / "a").write_bytes(b"old")
    s3.fail("slow_down", "GET")
    with pytest.raises(TransientError, match="SlowDown"):
        objects.download(f"{s3.url}/a", tmp_path / "a")
    assert files_in(tmp_path) == {"a": b"old"}
    assert pauses[-1] > 20 * pauses[0]


@pytest.mark.parametrize(("fault", "words"), [("denied", "denied"), ("bad_key", "credentials were refused")])
def test_a_refusal_is_not_retried_and_shows_no_key(s3, fault, words, pauses, caplog):
    caplog.set_level(logging.DEBUG)
    s3.fail(fault)
    with pytest.raises(UsageError, match=words) as caught:
        objects.exists(f"{s3.url}/a")
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert KEY_ID not in shown and SECRET not in shown
    assert pauses == []


def test_wrong_settings_are_named(s3, monkeypatch, tmp_path):
    for call in (objects.exists, objects.read, lambda url: objects.download(url, tmp_path / "a")):
        with pytest.raises(UsageError, match="no bucket absent"):
            call("s3://absent/a")
    with pytest.raises(UsageError, match="not a valid S3 URL"):
        objects.exists("s3://two words/a")
    with pytest.raises(UsageError, match="nonesuch://"):
        objects.exists("nonesuch://bucket/a")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    s3.imitate(is_private)
    with pytest.raises(UsageError, match="no AWS credentials"):
        objects.exists(s3.url)


@pytest.mark.parametrize("listens", [False, True])
def test_an_endpoint_that_never_answers_is_a_wrong_setting(s3, monkeypatch, listens):
    monkeypatch.setattr(s3_client, "_CHECK_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(UsageError, match="does not answer"):
            objects.exists(s3.url)
