import json
import os

import pytest

import packline
from tests.support.commands import cli, refused, start, succeeds
from tests.support.data import photo, stored, write_photos
from tests.support.processes import kill_and_outwait, wait_for
from tests.support.spying import WAITS


def keys(s3, prefix):
    listed = s3.keys()
    return [key for key in listed if key.startswith(prefix)]


def stores(s3):
    return json.loads(s3.get("out/manifest.json"))["stores"]


def stored_in(s3, folder):
    """The stores that the manifest names, by content, fetched with bare boto3."""
    for name, entry in stores(s3).items():
        (folder / name).mkdir(parents=True)
        for key in keys(s3, f"out/{entry['prefix']}/"):
            (folder / name / key.rpartition("/")[2]).write_bytes(s3.get(key))
    return stored(folder)


@pytest.mark.parametrize("form", ["lmdb", "tfrecord"])
def test_bucket_to_bucket_with_failing_requests(server, spy, s3, tmp_path, form):
    source, output = write_photos(tmp_path / "photos", 30, captions=True), f"{s3.url}/out"
    s3.put_folder(source, "photos")
    options = ["--size", 16, "--valid", 0.2, "--format", form, "--max-rejects", 0]
    options += ["--set", "output.shard_records=10"] * (form == "tfrecord")
    command = ["pack", f"{s3.url}/photos", "-o", output, *options]
    s3.fail_one_in(20)

    report = succeeds(*command)
    assert (report["output"], report["processed"], len(spy.take_decodes())) == (output, 30, 30)
    first = stores(s3)
    assert {name: entry["prefix"] for name, entry in first.items()} == {"train": "train", "valid": "valid"}
    assert succeeds(*command)["reused"] == 30 and stores(s3) == first

    s3.put_folder(write_photos(tmp_path / "more", range(30, 33), captions=True), "photos")
    write_photos(source, range(30, 33), captions=True)
    s3.put("out/train/notes.txt", b"mine")
    assert succeeds(*command)["processed"] == 3 == len(spy.take_decodes())
    assert keys(s3, "out/train/") + keys(s3, "out/.work/") == ["out/train/notes.txt"]
    assert succeeds("scan", output)["splits"] == succeeds("verify", output, "--deep")["splits"]
    assert (data := packline.open(output))[data.index_of("0000.jpg")]["captions"] == ["picture 0"]

    lost = keys(s3, f"out/{stores(s3)['train']['prefix']}/")[-1]
    s3.client.delete_object(Bucket=s3.name, Key=lost)
    scan = cli("scan", output)
    assert scan.status == 1 and scan.report["splits"]["train"]["missing"]
    assert 0 < succeeds("repair", output)["processed"] == len(spy.take_decodes()) < 33
    assert s3.failures > 5

    succeeds("pack", source, "-o", tmp_path / "local", *options)
    assert stored_in(s3, tmp_path / "fetched") == stored(tmp_path / "local")
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in s3.get(key) for key in keys(s3, "out/"))


def test_a_killed_run_resumes_and_holds_the_lease_until_then(server, spy, s3, tmp_path):
    source = write_photos(tmp_path / "photos", 80)
    # In the last chunk, which starts only once the first is stored.
    (source / "0079.jpg").write_bytes(photo(79) + WAITS)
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
    wait_for(lambda: spy.waiting_workers() or run.poll() is not None)
    assert "Another run holds the lock" in refused(*command, *elsewhere)
    kill_and_outwait(run)
    assert keys(s3, "out/") == ["out/.work/lease"]
    spy.release()
    spy.take_decodes()

    assert succeeds(*command, *here)["processed"] == len(spy.take_decodes()) < 40
    assert succeeds("verify", f"{s3.url}/out")["splits"]["train"]["records"] == 80


def test_other_peoples_objects_and_credentials_in_urls_are_refused(server, s3, tmp_path):
    source = write_photos(tmp_path / "photos", 2)
    s3.put("out/train/thesis.tex", b"mine")
    said = refused("pack", source, "-o", f"{s3.url}/out", "--overwrite")
    assert said.startswith(f"{s3.url}/out/train exists and packline did not write it")
    assert keys(s3, "out/") == ["out/train/thesis.tex"]
    for command in (["pack", source, "-o"], ["scan"], ["inspect"], ["repair"]):
        assert "hush" not in refused(*command, f"s3://key:hush@{s3.name}/out")
