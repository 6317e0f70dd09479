"""Frames, examples, layouts and the writer: all that works without TensorFlow."""

import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from packline.core.errors import DataError, UsageError
from packline.formats.containers import tfrecord_frames as frames
from packline.formats.tfrecord.example import decode, encode
from packline.formats.tfrecord.layout import dump_layout, layout_of, load_layout
from packline.tfrecord import Writer
from packline.tfrecord.files import find_files

RECORD = {"n": -5, "gain": 0.5, "name": "猫\udcff", "tags": ["a"], "ok": True, "data": np.eye(2, dtype=">i2")}


def write(folder, numbers, name="fg", shard_records=2):
    with Writer(folder, name, shard_records) as writer:
        for n in numbers:
            writer.write({"n": n})


def numbers(folder, name=None):
    return [
        decode(record, None)["n"] for file in find_files(folder, name) for record in frames.read_file(file)
    ]


def run(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_any_cut_or_flipped_byte_of_a_frame_is_noticed(tmp_path):
    whole = frames.frame(b"") + frames.frame(b"second")
    path = tmp_path / "a.tfr"
    for at in range(frames.OVERHEAD, len(whole)):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(data)
            with path.open("rb") as file:
                assert frames.read_frame(file.fileno(), 0) == b""
                header_whole = len(data) == len(whole) and at >= 28
                assert list(frames.frame_offsets(file.fileno())) == [0, 16] + [38] * header_whole
                with pytest.raises(DataError, match="byte 16"):
                    frames.read_frame(file.fileno(), 16)
    assert frames.is_tfrecord(path)
    assert not any(map(frames.is_tfrecord, [tmp_path, tmp_path / "absent"]))


def test_a_record_round_trips_whatever_its_field_order():
    layout = load_layout(dump_layout(layout_of(RECORD)))
    serialized = encode(RECORD, layout)
    backwards = dict(reversed(RECORD.items()))
    assert serialized == encode(backwards, layout_of(backwards))
    record = decode(serialized, layout)
    assert record.pop("data").tolist() == [[1, 0], [0, 1]]
    assert record == {"n": -5, "gain": 0.5, "name": "猫".encode() + b"\xff", "tags": b'["a"]', "ok": True}


@pytest.mark.parametrize(
    "change",
    [{"n": 1 << 63}, {"n": 0.5}, {"gain": 1e300}, {"name": 3}, {"ok": 2}, {"data": np.eye(2)}, {"new": 1}],
)
def test_a_field_that_does_not_fit_is_named(change):
    with pytest.raises(DataError, match=f"'{next(iter(change))}'"):
        encode(RECORD | change, layout_of(RECORD))


@pytest.mark.parametrize(
    "layout", [[], {"a": 1}, {"a": {"dtype": "int8"}}, {"a": {"dtype": "object", "shape": ()}}]
)
def test_a_wrong_layout_is_refused(layout):
    with pytest.raises(DataError):
        load_layout(pickle.dumps(layout))


def test_garbled_examples_give_a_record_or_a_data_error():
    rng, layout, refused = random.Random(0), layout_of(RECORD), 0
    for _ in range(2000):
        data = bytearray(encode(RECORD, layout))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            decode(bytes(data), layout)
        except DataError:
            refused += 1
    assert refused > 1000


def test_a_writer_replaces_only_its_own_shards(tmp_path):
    write(tmp_path, range(5))
    write(tmp_path, [9], name="fg-100")
    write(tmp_path, [7, 8])
    assert sorted(os.listdir(tmp_path)) == ["fg-000.tfr", "fg-100-000.tfr", "layout.pkl"]
    assert (numbers(tmp_path, "fg"), numbers(tmp_path, "fg-100")) == ([7, 8], [9])
    with pytest.raises(UsageError, match=r"several sets \(fg, fg-100\)"):
        numbers(tmp_path)
    with pytest.raises(DataError, match="'n' is float32, not int64"):
        write(tmp_path, [0.5], name="other")
    assert pickle.loads((tmp_path / "layout.pkl").read_bytes()) == {"n": {"dtype": "int64"}}


def test_records_before_a_refused_one_stay(tmp_path):
    with pytest.raises(DataError, match="Record 3 is refused: field 'n' is str"):
        write(tmp_path, [0, 1, 2, "three"])
    assert numbers(tmp_path) == [0, 1, 2]


def test_an_error_or_a_kill_leaves_the_earlier_set(tmp_path):
    write(tmp_path, [1, 2, 3])
    with pytest.raises(ZeroDivisionError):
        write(tmp_path, (6 // n for n in (3, 2, 1, 0)))
    code = "import os, sys; from packline.tfrecord import Writer; w = Writer(sys.argv[1], 'fg', 2)\n"
    assert (
        run(code + "for n in range(9): w.write({'n': n})\nos.kill(os.getpid(), 9)", tmp_path).returncode == -9
    )
    assert numbers(tmp_path) == [1, 2, 3]
    assert run(code + "w.write({'n': 4})", tmp_path).returncode == 0
    assert numbers(tmp_path) == [4]
    assert sorted(os.listdir(tmp_path)) == ["fg-000.tfr", "layout.pkl"]


def test_a_failed_write_leaves_no_half_record(tmp_path):
    code = """
import resource, sys
from packline.tfrecord import Writer
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with Writer(sys.argv[1]) as writer:
    for n, size in enumerate([10, 5000, 10]):
        try:
            writer.write({"n": n, "data": bytes(size)})
        except OSError:
            print("full")
"""
    assert run(code, tmp_path).stdout == "full\n"
    assert numbers(tmp_path) == [0, 2]


def test_two_writers_cannot_share_a_name(tmp_path):
    with Writer(tmp_path) as first:
        first.write({"n": 1})
        with pytest.raises(UsageError, match="Another writer"):
            write(tmp_path, [2])
    assert numbers(tmp_path) == [1]
    with pytest.raises(UsageError, match="closed"):
        first.write({"n": 1})


def test_shards_come_in_number_order_and_a_gap_is_named(tmp_path):
    (tmp_path / "layout.pkl").touch()
    for n in range(1002):
        (tmp_path / f"fg-{n:03d}.tfr").write_bytes(frames.frame(encode({"n": n}, layout_of({"n": n}))))
    assert numbers(tmp_path) == list(range(1002))
    (tmp_path / "fg-007.tfr").unlink()
    with pytest.raises(DataError, match=r"fg-007\.tfr is missing"):
        numbers(tmp_path)


def test_importing_the_kits_loads_no_framework():
    code = "import sys, packline.compat.tfrecord, packline.compat.cn_clip\n"
    code += (
        "print([name for name in ('tensorflow', 'torch', 'prefect', 'tokenizers') if name in sys.modules])"
    )
    assert run(code).stdout == "[]\n"
