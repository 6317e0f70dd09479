"""What a release stored still opens, whole."""

import json
import re

import numpy as np
import pytest

import packline
from packline.dataset.manifest import FORMAT_VERSION
from tests.promises.outputs import Released, kept_cases, plain
from tests.support.commands import cli, refused, succeeds
from tests.support.data import edit_lmdb, lmdb_entries

CASES = list(kept_cases())
# With the second names of a store's files, which a release made as symbolic links.
_NO_STORE = r"/(\.work/|manifest\.|report\.|links\.json|out/(images|labels|data|annotations)/)|lock(\.mdb)?$"
# Each case from the first release that has it, and the plainest two from every release.
OLDEST_CASES = [
    case
    for at, case in enumerate(CASES)
    if case[1] in ("lmdb", "tfrecord") or all(case[1] != name for _, name in CASES[:at])
]
COMMITS = sorted({commit for commit, _ in CASES})


@pytest.fixture(params=CASES, ids="-".join)
def released(request, tmp_path):
    return Released(tmp_path, *request.param)


def store_files(released):
    files = sorted(filter(lambda path: path.is_file(), released.output.parent.rglob("*")))
    return [path for path in files if not re.search(_NO_STORE, str(path))]


def as_they_lie(files):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def damage_one_image(released):
    suffixes = (".mdb", ".lmdb", ".png", ".tfr", ".tar", ".jpg", ".parquet")
    file = next(path for path in store_files(released) if path.suffix in suffixes and not path.is_symlink())
    if file.suffix in (".mdb", ".lmdb"):
        images = {
            key: value
            for key, value in lmdb_entries(file).items()
            if key[0].isdigit() or ".jpg" in key or key.startswith("full-")
        }
        key = min(images)
        edit_lmdb(file, {key: images[key][:-20] + bytes(20)})
    else:
        data = bytearray(file.read_bytes())
        data[re.search(rb"\x89PNG|\xff\xd8\xff", data).start() + 40] ^= 0xFF
        file.write_bytes(data)


@pytest.mark.parametrize("released", OLDEST_CASES, ids="-".join, indirect=True)
def test_a_damaged_record_is_repaired(server, spy, released):
    damage_one_image(released)
    report = cli("verify", released.output).report
    damaged = {key for split in report["splits"].values() for key in split["damaged"]}
    # A row group of Parquet is lost as a whole.
    assert len(damaged) == 1 or "parquet" in released.output.parent.name
    assert succeeds("repair", released.output, "--source", released.source)["processed"] == len(damaged)
    assert len(spy.take_decodes()) == len(damaged) * (2 if released.source.name == "pairs" else 1)
    assert released.read() == released.records


def test_it_opens_and_verifies_and_a_rerun_leaves_it_alone_and_growth_decodes_only_what_is_new(
    server, spy, released
):
    assert released.read() == released.records
    report = succeeds("verify", released.output, "--deep")
    counts = {view.split()[0]: len(records) for view, records in released.records.items()}
    assert {name: split["records"] for name, split in report["splits"].items()} == counts

    before, keep = (
        as_they_lie(store_files(released)),
        ("--set", "augment.independent=false") * released.is_augmented,
    )
    assert succeeds(*released.pack(released.source), *keep)["processed"] == 0
    assert spy.take_decodes() == []
    # That release wrote rows for crowds, so its label files are made again.
    assert (as_they_lie(store_files(released)) == before) != (released.output.parent.name == "yolo-masks")
    assert released.read() == released.records

    if released.case in OLDEST_CASES:
        succeeds(*released.pack(released.grown_source), *keep)
        assert sorted(spy.take_decodes()) == released.added()
        assert released.read() == released.grown_records


def test_a_repack_makes_the_augmented_records_again_and_no_others(server, spy, tmp_path):
    released = Released(tmp_path, "ea902d5", "lmdb-polygons-copies")
    assert [succeeds(*released.pack(released.source))["processed"] for _ in range(2)] == [3, 0]
    found = released.read()
    assert [view for view in found if found[view] != released.records[view]] == ["train 32"]
    assert [set(one) for one in found["train 32"]] == [set(one) for one in released.records["train 32"]]


@pytest.mark.parametrize(("commit", "name"), [case for case in CASES if case[1].endswith("-coco")])
def test_a_flip_moves_boxes_and_masks(tmp_path, commit, name):
    output = Released(tmp_path, commit, name).output
    before, after = (
        packline.open(output)[0],
        packline.open(output, transform=[{"HorizontalFlip": {"p": 1}}])[0],
    )
    width = before["image"].shape[1]
    assert len(before["boxes"]) == 2
    assert np.allclose(
        after["boxes"], [[width - x - w, y, w, h] for x, y, w, h in before["boxes"]], atol=0.01
    )
    assert np.array_equal(after["masks"], before["masks"][..., ::-1])
    assert (after["labels"], after["classes"], after["crowd"]) == ([9, 7], ["edge", "ell"], [1, 0])


@pytest.mark.parametrize("commit", COMMITS)
@pytest.mark.parametrize(("name", "form"), [("lmdb", "webdataset"), ("tfrecord-coco", "lmdb")])
def test_it_is_a_source(server, tmp_path, commit, name, form):
    released = Released(tmp_path, commit, name)
    succeeds(
        "pack",
        released.output,
        "-o",
        tmp_path / "converted",
        "--format",
        form,
        "--set",
        "output.shuffle=false",
    )
    for split in ("train", "valid"):
        largest = [records for view, records in released.records.items() if view.startswith(split)][-1]
        assert list(map(plain, packline.open(tmp_path / "converted", split))) == largest


@pytest.mark.parametrize("commit", COMMITS)
def test_as_a_source_its_boxes_follow_a_new_resize(server, tmp_path, commit):
    output, small = Released(tmp_path, commit, "webdataset-coco").output, tmp_path / "small"
    succeeds("pack", output, "-o", small, "--resize", "short_edge", "--size", 16, "--workers", 1)
    before, after = packline.open(output)[0], packline.open(small)[0]
    assert np.allclose(after["boxes"], np.array(before["boxes"]) / 2, atol=0.02)
    assert after["masks"].shape == (2, 16, 24)


def test_a_later_version_is_refused_by_name_and_left_alone(server, tmp_path):
    released, later = Released(tmp_path, COMMITS[0], "lmdb"), FORMAT_VERSION + 1
    released.manifest.write_text(json.dumps(json.loads(released.manifest.read_text()) | {"version": later}))
    output, pack, named = released.output, released.pack(released.grown_source), f"format version {later}"

    def everything():
        return as_they_lie(path for path in output.rglob("*") if path.is_file() and path.suffix != ".lock")

    before = everything()
    for path in (output, output / "train"):
        with pytest.raises(packline.UsageError, match=named):
            packline.open(path)
    for command in (
        ["verify", output],
        ["repair", output, "--source", released.source],
        pack,
        [*pack, "--overwrite"],
        ["pack", output, "-o", tmp_path / "converted"],
    ):
        assert named in refused(*command)
    assert everything() == before
