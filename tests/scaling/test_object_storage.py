import json
import os

import pytest

import packline
from tests.service.processes import wait_for
from tests.support.commands import cli, refused, start, succeeds
from tests.support.data import photo, stored, write_photos
from tests.support.spying import WAITS


class Bucket:
    """Bare boto3."""

    def __init__(self, s3):
        self.client, self.name, self.url = s3.client, s3.url.removeprefix("s3://"), s3.url

    def keys(self, prefix):
        listed = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix)
        return [one["Key"] for one in listed.get("Contents", [])]

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def put_folder(self, folder, prefix):
        for path in folder.iterdir():
            self.put(f"{prefix}/{path.name}", path.read_bytes())

    def stores(self):
        return json.loads(self.get("out/manifest.json"))["stores"]

    def stored(self, folder):
        """The stores that the manifest names, by content."""
        for name, entry in self.stores().items():
            for key in self.keys(f"out/{entry['prefix']}/"):
                (folder / name).mkdir(parents=True, exist_ok=True)
                (folder / name / key.rpartition("/")[2]).write_bytes(self.get(key))
        return stored(folder)


@pytest.fixture
def bucket(s3):
    return Bucket(s3)


@pytest.mark.parametrize("form", ["lmdb", "tfrecord"])
def test_bucket_to_bucket_with_failing_requests(server, spy, s3, bucket, tmp_path, form):
    source, output = write_photos(tmp_path / "photos", 60, captions=True), f"{s3.url}/out"
    bucket.put_folder(source, "photos")
    options = ["--size", 16, "--valid", 0.2, "--format", form, "--max-rejects", 0]
    options += ["--set", "output.shard_records=20"] * (form == "tfrecord")
    command = ["pack", f"{s3.url}/photos", "-o", output, *options]
    s3.fail_one_in(20)

    report = succeeds(*command)
    assert (report["output"], report["processed"], len(spy.take_decodes())) == (output, 60, 60)
    first = bucket.stores()
    assert {name: entry["prefix"] for name, entry in first.items()} == {"train": "train", "valid": "valid"}
    assert succeeds(*command)["reused"] == 60 and bucket.stores() == first

    bucket.put_folder(write_photos(tmp_path / "more", range(60, 63), captions=True), "photos")
    write_photos(source, range(60, 63), captions=True)
    assert succeeds(*command)["processed"] == 3 == len(spy.take_decodes())
    assert bucket.keys("out/train/") == bucket.keys("out/.work/") == []
    assert succeeds("scan", output)["splits"] == succeeds("verify", output, "--deep")["splits"]
    assert packline.open(output)[0]["captions"] == ["picture 0"]

    lost = bucket.keys(f"out/{bucket.stores()['train']['prefix']}/")[-1]
    s3.client.delete_object(Bucket=bucket.name, Key=lost)
    scan = cli("scan", output)
    assert scan.status == 1 and scan.report["splits"]["train"]["missing"]
    assert 0 < succeeds("repair", output)["processed"] == len(spy.take_decodes()) < 63
    assert s3.failures > 10

    succeeds("pack", source, "-o", tmp_path / "local", *options)
    assert bucket.stored(tmp_path / "fetched") == stored(tmp_path / "local")
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in bucket.get(key) for key in bucket.keys("out/"))


def test_a_killed_run_resumes_and_holds_the_lease_until_then(server, spy, s3, bucket, tmp_path):
    source = write_photos(tmp_path / "photos", 80)
    (source / "0070.jpg").write_bytes(photo(70) + WAITS)
    command = [
        "pack",
        source,
        "-o",
        f"{s3.url}/out",
        "--size",
        1000,
        "--resize",
        "short_edge",
        "--workers",
        1,
    ]
    here, elsewhere = (["--set", f"run.work_dir={tmp_path / name}"] for name in ("here", "elsewhere"))

    run = start(*command, *here)
    wait_for(spy.waiting_workers)
    assert "Another run holds the lock" in refused(*command, *elsewhere)
    run.kill()
    run.communicate()
    assert bucket.keys("out/") == ["out/.work/lease"]
    spy.release()
    spy.take_decodes()

    assert succeeds(*command, *here)["processed"] == len(spy.take_decodes()) < 40
    assert succeeds("verify", f"{s3.url}/out")["splits"]["train"]["records"] == 80


def test_other_peoples_objects_and_credentials_in_urls_are_refused(server, s3, bucket, tmp_path):
    source = write_photos(tmp_path / "photos", 2)
    bucket.put("out/train/thesis.tex", b"mine")
    said = refused("pack", source, "-o", f"{s3.url}/out", "--overwrite")
    assert said.startswith(f"{s3.url}/out/train exists and packline did not write it")
    assert bucket.keys("out/") == ["out/train/thesis.tex"]
    for command in (["pack", source, "-o"], ["scan"], ["inspect"], ["repair"]):
        assert "hush" not in refused(*command, f"s3://key:hush@{bucket.name}/out")
