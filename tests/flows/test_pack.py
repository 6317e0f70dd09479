import io
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from PIL import Image

import packline
from tests.support.commands import cli, refused, start, succeeds
from tests.support.data import edit_lmdb, lmdb_entries, photo, stored, write_photos
from tests.support.processes import kill_and_outwait, wait_for
from tests.support.spying import WAITS

ROOT = Path(__file__).parents[2]


def test_the_flow_script_packs_coco_on_its_own_server_and_bare_lmdb_reads_it(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "flows/pack.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Record 0: id 1,")
    said = done.stderr.splitlines()
    assert said[1].startswith("Read as coco: 24 train, 8 valid")
    assert len(said) <= 13 and said[-1].endswith("packline.open('packed/demo', split='train')")

    for split, name, count in (("train", "train2017", 24), ("valid", "val2017", 8)):
        listed = json.loads((tmp_path / f"datasets/demo/annotations/captions_{name}.json").read_text())
        entries = lmdb_entries(tmp_path / "packed/demo" / split)
        assert (entries["length"], len(entries)) == (str(count).encode(), 2 * count + 1)
        for number, image in enumerate(listed["images"]):
            captions = [one["caption"] for one in listed["annotations"] if one["image_id"] == image["id"]]
            fields = json.loads(entries[f"fields-{number:08}"])
            assert (fields["id"], fields["captions"]) == (image["id"], captions) and fields["boxes"]
            packed = Image.open(io.BytesIO(entries[f"256-{number:08}"]))
            assert (packed.format, min(packed.size)) == ("JPEG", 256)


def test_a_messy_folder_packs_with_its_bad_files_named(server, spy, tmp_path):
    source = tmp_path / "photos"
    names = ["cats/a [1].jpg", "cats/猫é.JPEG", os.fsdecode(b"cats/\xff.jpg"), "dogs/really-png.jpg"]
    bad = {
        "cats/empty.jpg": b"",
        "dogs/half\x1b[2J.jpg": photo(9, (200, 200))[:900],
        "dogs/page.jpg": b"<html>",
    }
    good = {name: photo(number, kind="PNG" if "png" in name else "JPEG") for number, name in enumerate(names)}
    for name, data in {**good, **bad, ".DS_Store": b"x", "README.md": b"x"}.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(data)
    (source / "dogs/link.jpg").symlink_to("nowhere")
    output = source / "out"

    stop = cli("pack", source, "-o", output, "--size", "16,64")
    assert stop.status == 1 and "max_rejects allows 1" in stop.said and "\x1b" not in stop.said
    assert not (output / "train").exists()

    report = succeeds("pack", source, "-o", output, "--size", "16,64", "--max-rejects", "50%")
    assert report == json.loads((output / "report.json").read_text())
    assert {one["source"]: one["reason"] for one in report["rejected"]} == {
        "cats/empty.jpg": "empty",
        "dogs/half\x1b[2J.jpg": "truncated",
        "dogs/link.jpg": "missing",
        "dogs/page.jpg": "not_an_image",
    }
    assert (report["found"], report["reused"], report["rejected_total"], report["enlarged"]) == (8, 4, 4, 4)
    assert report["splits"] == {"train": {"records": 4, "missing": [], "damaged": []}}
    assert len(spy.take_decodes()) == 7, "each file is decoded once, for both sizes and both runs"

    entries = lmdb_entries(output / "train")
    assert [json.loads(entries[f"fields-{number:08}"].decode())["id"] for number in range(4)] == sorted(names)
    record = packline.open(output, size=16)[-1]
    assert (record["id"], record["class"], record["label"]) == ("dogs/really-png.jpg", "dogs", 1)
    assert record["image"].shape == (16, 16, 3)
    with pytest.raises(packline.UsageError, match="no size 32: it was packed at 16, 64"):
        packline.open(output, size=32)


@pytest.mark.parametrize("form", ["lmdb", "tfrecord"])
def test_a_killed_run_goes_on_from_the_cache(recording_server, spy, tmp_path, form):
    source = write_photos(tmp_path / "photos", 120)
    (source / "0110.jpg").write_bytes(photo(110) + WAITS)
    shards = ["--set", "output.shard_records=25", "--set", "output.shuffle=false"] * (form == "tfrecord")
    command = ["pack", source, "--size", 1000, "--resize", "short_edge", "--format", form, *shards]

    run = start(*command, "-o", tmp_path / "killed", "--workers", 1)
    try:
        wait_for(spy.waiting_workers)
        wait_for(lambda: len(list(tmp_path.glob("killed/.work/stages/*/cache/serialize-*"))) >= 3)
    finally:
        kill_and_outwait(run)
    before = set(spy.take_decodes())
    spy.release()

    report = succeeds(*command, "-o", tmp_path / "killed", "--workers", 2)
    after = spy.take_decodes()
    assert len(after) == report["processed"] < 50 and len(before.union(after)) == 120
    assert report["reused"] == 120 - len(after)

    def latest_tasks():
        (run,) = httpx.post(
            f"{recording_server}/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 1}
        ).json()
        query = {"flow_runs": {"id": {"any_": [run["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"}
        listed = httpx.post(f"{recording_server}/task_runs/filter", json=query).json()
        tasks = {task["name"]: task["state_name"] for task in listed}
        return tasks.get("scan") == "Completed" and tasks

    tasks = wait_for(latest_tasks)
    stages = [stage for stage in dict.fromkeys(name.split()[0] for name in tasks) if stage != "write"]
    assert stages == ["discover", "split", "resize", "serialize", "verify", "publish", "scan"]
    assert sum(state == "Cached" for name, state in tasks.items() if name.startswith("resize train")) >= 3

    succeeds(*command, "-o", tmp_path / "alone")
    assert stored(tmp_path / "killed") == stored(tmp_path / "alone")


def test_a_moved_output_still_checks_and_scan_names_a_deleted_key(server, tmp_path):
    source = write_photos(tmp_path / "photos", 5)
    report = packline.pack(source, output=tmp_path / "out")
    assert lmdb_entries(tmp_path / "out/train")["full-00000002"] == (source / "0002.jpg").read_bytes()
    assert (report["ok"], report["processed"], report["kind"]) == (True, 5, "folder")
    output = shutil.move(tmp_path / "out", tmp_path / "moved")
    assert succeeds("inspect", output)["splits"]["train"]["fields"] == ["id", "image"]
    assert succeeds("verify", output, "--deep")["splits"]["train"]["records"] == 5

    edit_lmdb(output / "train", {"full-00000003": None})
    scan = cli("scan", output)
    assert (scan.status, scan.report["splits"]["train"]["missing"]) == (1, ["full-00000003"])
    assert "full-00000003" in scan.said

    manifest = output / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"version": 3', '"version": 4', 1))
    assert "upgrade packline" in refused("scan", output)


def test_a_mistake_gets_one_sentence_and_changes_nothing(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos", 4)
    for name in ("empty/notes.txt", "taken/train/thesis.tex", "file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    succeeds("pack", "photos", "--size", 8)
    before = sorted(tmp_path.rglob("*")), stored(tmp_path / "packed/photos")
    mistakes = {
        "pack nowhere": "There is no source at",
        "pack": "No source is given",
        "pack empty": "There are no images in",
        "pack photos --size 0": "should be greater than 0",
        "pack photos --sise 8": "--sise",
        "pack photos --set size": "KEY=VALUE",
        "pack photos -o new --train 9": "the source has only 4",
        "pack photos -o file": "is a file",
        "pack photos -o taken --overwrite": "packline did not write it",
        "pack photos --size 16": "resize.size was [8] and is now [16]",
        "pack photos --size 8 --format virtex": "output.format was lmdb",
        "scan nowhere": "There is nothing at",
        "verify photos": "holds no store",
        "repair photos": "no manifest",
        "repair packed/photos --indices 4": "There is no record 4",
    }
    for command, said in mistakes.items():
        assert said in refused(*command.split()), command
    assert [path for path in sorted(tmp_path.rglob("*")) if ".work" not in path.parts] == [
        path for path in before[0] if ".work" not in path.parts
    ]
    assert stored(tmp_path / "packed/photos") == before[1]

    assert succeeds("pack", "photos", "--size", 16, "--overwrite")["processed"] == 4
    assert packline.open("packed/photos")[0]["image"].shape == (16, 16, 3)


def test_a_long_list_is_cut_and_comes_with_a_file(server, tmp_path):
    source = write_photos(tmp_path / "photos", 1)
    for number in range(1005):
        (source / f"empty-{number}.jpg").touch()
    report = succeeds("pack", source, "-o", tmp_path / "out", "--max-rejects", "100%")
    assert (len(report["rejected"]), report["rejected_total"]) == (1000, 1005)
    assert len(Path(report["rejected_file"]).read_text().splitlines()) == 1005


def test_a_terminal_gets_a_progress_bar_even_in_an_ascii_locale(server, tmp_path):
    source = write_photos(tmp_path / "猫", 3)
    terminal, theirs = pty.openpty()
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TERM": "xterm"}
    command = [sys.executable, "-m", "packline", "pack", source, "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=theirs, env=env) as run:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):
            while True:
                shown += os.read(terminal, 1 << 16)
    assert run.returncode == 0, shown
    assert b"resize" in shown and b"a second" in shown and b"train: 3 records" in shown


def test_checking_commands_do_not_load_prefect(tmp_path):
    edit_lmdb(tmp_path / "train", {"8-00000000": photo(0), "length": b"1"})
    code = f"""
import sys
from packline.cli import main
assert [main([name, {str(tmp_path)!r}]) for name in ("scan", "verify", "inspect")] + [main(["--help"])] == [0] * 4
assert not {{"prefect", "tensorflow", "torch", "albumentations"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
