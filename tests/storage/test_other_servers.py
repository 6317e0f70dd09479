"""Storage that is not Amazon's, and buckets that are not one's own."""

import json
from importlib import import_module

import pytest
from fsspec.implementations.memory import MemoryFileSystem

import packline
from packline.core.errors import TransientError, UsageError
from packline.storage import lease, objects
from packline.storage.backend import Denied, get_storage
from packline.storage.lease import hold_lease
from packline.storage.remote_path import RemotePath
from packline.storage.urls import check_url_syntax
from tests.support import s3 as ways
from tests.support.data import write_photos

IS_STRICT = {
    ways.wants_md5_to_delete: True,
    ways.wants_bare_etags: True,
    ways.refuses_conditional_deletes: True,
    ways.refuses_conditions: False,
    ways.refuses_if_match: False,
    ways.ignores_conditions: False,
}


@pytest.mark.parametrize(("way", "singly"), [(ways.wants_md5_to_delete, 0), (ways.deletes_no_batches, 2)])
def test_a_folder_is_deleted(s3, way, singly):
    s3.put_many({"top/a": b"1", "top/b": b"2", "kept": b"3"})
    s3.imitate(way)
    objects.delete(f"{s3.url}/top")
    assert s3.keys() == ["kept"]
    assert sum(request.startswith("DELETE") for request in s3.requests) == singly


@pytest.mark.parametrize("way", IS_STRICT)
def test_a_lease_holds_and_says_at_once_if_it_is_best_effort(s3, way, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.05)
    monkeypatch.setattr(lease, "_LOOK_SECONDS", 0.02)
    s3.imitate(way)
    url, warnings = f"{s3.url}/out/.work/lease", []
    with hold_lease(url, "first", None, warnings.append) as confirm:
        assert ["best effort" in warning for warning in warnings] == ([] if IS_STRICT[way] else [True])
        with pytest.raises(UsageError, match="Another run holds"), hold_lease(url, "second", None):
            pass
        confirm()
    assert s3.keys() == []


@pytest.mark.parametrize("way", IS_STRICT)
def test_a_lost_lease_is_noticed(s3, way):
    s3.imitate(way)
    rival = json.dumps({"owner": "rival", "holder": "rival"}).encode()
    with hold_lease(f"{s3.url}/lease", "first", None) as confirm:
        s3.put("lease", rival)
        with pytest.raises(UsageError, match="lost its lock"):
            confirm()
    assert s3.get("lease") == rival


@pytest.mark.parametrize("way", [ways.wants_bare_etags, ways.refuses_conditions, ways.ignores_conditions])
@pytest.mark.parametrize("replacement", [b"9876543210", b"0"])
def test_ranges_come_from_one_version(s3, way, replacement):
    s3.imitate(way)
    s3.put("a", b"0123456789")
    url = f"{s3.url}/a"
    etag = RemotePath(url).described.etag
    assert get_storage(url).read(url, range(2, 5), etag) == b"234"
    s3.put("a", replacement)
    with pytest.raises(TransientError, match="changed while it was read"):
        get_storage(url).read(url, range(2, 5), etag)


def test_an_output_is_packed_and_replaced_on_a_server_that_lacks_much(server, s3, tmp_path):
    s3.imitate(lambda *request: ways.refuses_conditions(*request) or ways.wants_md5_to_delete(*request))
    for count in (2, 3):
        report = packline.pack(write_photos(tmp_path / "photos", count), output=f"{s3.url}/out")
        assert sum("best effort" in warning for warning in report["warnings"]) == 1
    assert len(packline.open(f"{s3.url}/out")) == 3
    keys = s3.keys()
    assert sum(key.endswith("data.mdb") for key in keys) == 1
    assert not [key for key in keys if "/.work/" in key]


def test_a_public_bucket_needs_no_credentials(s3, monkeypatch):
    s3.put("top/a", b"one")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    s3.imitate(ways.is_public)
    assert objects.list_names(f"{s3.url}/top") == ["a"]
    assert objects.read(f"{s3.url}/top/a") == b"one"
    with pytest.raises(UsageError, match="no AWS credentials"):
        objects.write(f"{s3.url}/top/b", b"two")

    s3.imitate(ways.is_private)
    with pytest.raises(UsageError, match="no AWS credentials") as caught:
        objects.read(f"{s3.url}/top/a")
    assert not isinstance(caught.value, Denied), "which would reject the image"


def test_the_requester_pays_only_after_agreeing_to(s3, monkeypatch):
    s3.put("top/a", b"one")
    s3.imitate(ways.charges_the_requester)
    with pytest.raises(UsageError, match="AWS_REQUEST_PAYER=requester"):
        objects.exists(f"{s3.url}/top")
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    objects.copy_tree(f"{s3.url}/top", f"{s3.url}/copy")
    objects.delete(f"{s3.url}/top")
    assert objects.read(f"{s3.url}/copy/a") == b"one"


def test_aws_region_comes_before_the_default_region(s3, monkeypatch):
    s3.put("a", b"one")
    s3.imitate(ways.is_in_paris)
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    assert objects.read(f"{s3.url}/a") == b"one"


class Unversioned(MemoryFileSystem):
    """Its URLs name a container and an account, and it tells nothing of a file but its size."""

    protocol = "abfss"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("abfss://"))

    def ls(self, path, detail=True, **_):
        return [{key: info[key] for key in ("name", "size", "type")} for info in super().ls(path)]


def test_a_container_at_an_account_is_read_and_a_file_with_no_version_is_known_by_its_bytes(
    monkeypatch, tmp_path
):
    monkeypatch.setitem(import_module("fsspec.registry")._registry, "abfss", Unversioned)
    url = check_url_syntax(f"abfss://photos@account.invalid/{tmp_path.name}/")
    versions = []
    for data in (b"one", b"one", b"two"):
        objects.write(f"{url}/a", data)
        versions += objects.list_objects(url)
    assert versions[0] == versions[1] != versions[2]
    assert (versions[2].name, versions[2].size) == ("a", 3)
