import socket

import pytest
import yaml

import packline
from packline.compat.infinitygan_config import read_config
from tests.support.commands import refused, succeeds
from tests.support.data import edit_lmdb, lmdb_entries, photo, write_photos
from tests.support.old_scripts import cropped, write_numbered, write_pngs

COMMAND = ("compat", "infinitygan", "config.yaml")


@pytest.fixture
def output(tmp_path, monkeypatch, server):
    """Ten photos and a config that wants six for train and three for valid."""
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "raw", 10)
    write_photos(tmp_path / "raw/0-deeper", 1)
    configure(tmp_path)
    return tmp_path / "lmdb/hills"


def configure(folder, **changes):
    data = {"dataset": "hills", "raw_data_root": "raw", "num_train": 6, "num_valid": 3, "lmdb_root": "lmdb"}
    data = {key: value for key, value in (data | changes).items() if value is not None}
    config = {"data_params": data, "train_params": {"data_size": 16, "lr": 0.002}}
    (folder / "config.yaml").write_text(yaml.dump(config))


def whole(count, first=0, digits=8):
    records = {f"16-{n:0{digits}}": cropped(photo(first + n), 16) for n in range(count)}
    return records | {"length": str(count).encode()}


def counts(report):
    return report["processed"], {name: split["records"] for name, split in report["splits"].items()}


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_train_only_then_all_then_images(output):
    assert counts(succeeds(*COMMAND, "--train_only", "--n_worker", "1")) == (6, {"train": 6})
    assert counts(succeeds(*COMMAND)) == (3, {"train": 6, "valid": 3})
    succeeds(*COMMAND, "--img")
    assert (lmdb_entries(output / "train"), lmdb_entries(output / "valid")) == (whole(6), whole(3, first=6))
    assert {path.name: path.read_bytes() for path in (output / "valid-img").iterdir()} == {
        f"16-{n:08}.png": cropped(photo(6 + n), 16) for n in range(3)
    }
    assert len(succeeds("verify", output)["splits"]) == 4


def test_steps_add_up_and_nothing_shrinks(output):
    assert counts(succeeds(*COMMAND, "--n_steps", "2", "--train_only")) == (2, {"train": 2})
    assert counts(succeeds(*COMMAND, "--n_steps", "2")) == (4, {"train": 4, "valid": 2})
    assert (lmdb_entries(output / "train"), lmdb_entries(output / "valid")) == (whole(4), whole(2, first=6))
    assert counts(succeeds(*COMMAND, "--n_steps", "2")) == (3, {"train": 6, "valid": 3})
    assert counts(succeeds(*COMMAND, "--n_steps", "1")) == (0, {"train": 6, "valid": 3})
    assert counts(succeeds(*COMMAND, "--train_only")) == (0, {"train": 6})
    assert lmdb_entries(output / "valid") == whole(3, first=6)


def test_scan_fills_the_holes_of_an_old_store_whatever_the_counts(output, tmp_path):
    configure(tmp_path, num_train=7, num_valid=50)
    write_numbered(output / "train", [0, 2, 3, 4, 5], length=7, digits=5)
    edit_lmdb(output / "train", {"16-00003": b"\x89PNG cut off"})
    write_numbered(output / "valid", [0, 2], length=3, digits=5, first=7)
    assert "has only 10" in refused(*COMMAND)
    assert counts(succeeds(*COMMAND, "--scan")) == (4, {"train": 7, "valid": 3})
    assert lmdb_entries(output / "train") == whole(7, digits=5)
    assert lmdb_entries(output / "valid") == whole(3, first=7, digits=5)

    # With fewer files than records, a scan still only mends.
    edit_lmdb(output / "valid", {"16-00000": None})
    (tmp_path / "raw/0009.jpg").unlink()
    assert counts(succeeds(*COMMAND, "--scan")) == (1, {"train": 7, "valid": 3})


def test_half_done_stores_are_finished(output):
    write_numbered(output / "train", range(4), length=None)
    write_numbered(output / "valid", [], length=None)
    write_pngs(output / "train-img", [0, 1, 4])
    assert succeeds(*COMMAND, "--img", "--train_only")["processed"] == 3
    # The LMDB's last two records are copied from the folder, which has the same pixels.
    assert counts(succeeds(*COMMAND)) == (3, {"train": 6, "valid": 3})
    assert (lmdb_entries(output / "train"), lmdb_entries(output / "valid")) == (whole(6), whole(3, first=6))
    assert len(list((output / "train-img").iterdir())) == 6
    assert succeeds("verify", output)["ok"]


def test_a_whole_store_is_adopted_where_it_lies(output):
    before = (write_numbered(output / "train", range(6), length=6) / "data.mdb").stat()
    write_numbered(output / "valid", range(3), length=3, first=6)
    assert counts(succeeds(*COMMAND, "--train_only")) == (0, {"train": 6})
    assert (output / "train/data.mdb").stat().st_ino == before.st_ino
    assert packline.open(output)[5]["id"] == "0005.jpg"
    assert len(packline.open(output, split="valid")) == 3


def test_named_records_are_remade_in_each_split(output):
    write_numbered(output / "train", range(6), length=6)
    write_numbered(output / "valid", range(3), length=3, first=6)
    edit_lmdb(output / "train", {"16-00000005": cropped(photo(99), 16)})
    assert succeeds(*COMMAND, "--specific_indices", "1,5")["processed"] == 3
    assert lmdb_entries(output / "train") == whole(6)


@pytest.mark.parametrize(
    ("valid", "reason"),
    [
        ({"numbers": range(3), "first": 7}, "is not 0008.jpg"),
        ({"numbers": range(4), "first": 6}, "only 3 files fall in valid"),
        ({"numbers": range(3), "first": 6, "sizes": (8, 16)}, "no record of size 16"),
    ],
)
def test_a_refused_adoption_changes_nothing(output, valid, reason):
    write_numbered(output / "train", range(6), length=6)
    write_numbered(output / "valid", length=None, **valid)
    before = files(output)
    assert reason in refused(*COMMAND, "--overwrite")
    assert files(output) == before


def test_a_bad_image_stops_the_run_unless_allowed(output, tmp_path):
    (tmp_path / "raw/0002.jpg").write_bytes(photo(2)[:300])
    assert "0002.jpg" in refused(*COMMAND, "--train_only", status=1)
    assert succeeds(*COMMAND, "--train_only", "--max-rejects", "1")["splits"]["train"]["records"] == 5


def test_the_root_comes_from_env_config_without_running_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(tmp_path, num_valid=None)
    for name in ("a", "b"):
        (tmp_path / name).mkdir()

    def output_with(roots):
        (tmp_path / "env_config.py").write_text(f"raise SystemExit\nLMDB_ROOTS = {roots}\n")
        return tmp_path / read_config("config.yaml")["output.path"]

    assert output_with({socket.gethostname(): "mine", "unspecified": ["a"]}) == tmp_path / "mine/hills"
    assert output_with({"other": "x", "unspecified": ["a", "b", "absent"]}) == tmp_path / "b/hills"
    assert output_with({"unspecified": ["absent"]}) == tmp_path / "lmdb/hills"
    with pytest.raises(packline.UsageError, match="does not run that file"):
        output_with("dict(unspecified=['a'])")


@pytest.mark.parametrize("key", ["dataset", "raw_data_root", "num_train", "lmdb_root"])
def test_a_key_that_the_config_lacks_is_named(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(tmp_path, **{key: None})
    assert f"data_params.{key}" in refused(*COMMAND)


def test_an_adopted_store_that_its_reader_would_miss_is_warned_of(output, tmp_path):
    configure(tmp_path, dataset="InOut")
    write_numbered(tmp_path / "lmdb/InOut/train", range(6), length=6, digits=8)
    assert "reader asks for 5" in " ".join(succeeds(*COMMAND, "--train_only")["warnings"])
