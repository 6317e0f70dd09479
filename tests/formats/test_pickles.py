import collections
import os
import pickle
import pickletools
import random

import numpy as np
import pytest

from packline.core.errors import DataError
from packline.formats import pickles

SHARED = ["twice"]
PLAIN = [None, True, -1, 2**70, 0.5, 1j, "猫", b"", b"\xff", bytearray(b"ab"), (), (1, 2, 3, 4)]
PLAIN += [{"a": {(1, 2): [3]}}, {1, 2}, frozenset("a"), collections.OrderedDict(a=1), SHARED, SHARED]
CUBE = np.arange(24).reshape(2, 3, 4)
ARRAYS = [CUBE.astype(dtype) for dtype in ("uint8", "bool", ">i4", "float16", "complex64", "U2")]
ARRAYS += [CUBE, CUBE, CUBE.T, CUBE.transpose(1, 0, 2), CUBE[:, ::2], np.zeros((0, 3)), np.array(5)]


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_reads_what_pickle_writes(protocol):
    scalars = [np.int64(7), np.float32(0.5), np.bool_(True), np.str_("é"), np.str_(""), np.dtype("int16")]
    plain, arrays, loaded = pickles.loads(pickle.dumps((PLAIN, ARRAYS, scalars), protocol))
    assert plain == PLAIN
    assert [(type(value), value) for value in loaded] == [(type(value), value) for value in scalars]
    for got, expected in zip(arrays, ARRAYS, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
        assert got.flags.writeable


def test_reads_the_module_names_of_numpy_1():
    data = pickle.dumps(CUBE, 2).replace(b"numpy._core", b"numpy.core")
    assert (pickles.loads(data) == CUBE).all()


@pytest.mark.parametrize("loads", [pickle.loads, pickles.loads])
def test_written_arrays_name_nothing_private_and_load_writable(loads):
    data = pickles.dumps((np.int64(3), ARRAYS))
    assert data[:2] == b"\x80\x04"
    assert not any("core" in word for _, word, _ in pickletools.genops(data) if isinstance(word, str))
    number, arrays = loads(data)
    assert (type(number), number) == (int, 3)
    for got, expected in zip(arrays, ARRAYS, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
        assert got.flags.writeable


def test_bytes_do_not_depend_on_identity():
    word = "caption"
    assert pickles.dumps([word, word]) == pickles.dumps([word, "".join(word)])


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_code_is_refused_and_not_run(protocol, tmp_path):
    with pytest.raises(DataError, match=r"os\.system"):
        pickles.loads(pickle.dumps([Call(os.system, f"touch {tmp_path}/ran")], protocol))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "value",
    [
        np.array([{}]),
        np.zeros(1, [("a", "O")]),
        Call(np.ndarray, (1,), "O", bytes(8)),
        Call(np.ndarray, (1 << 40,), "uint8"),
        Call(np.ndarray, (1 << 40,), "uint8", b"x"),
        Call(bytearray, 1 << 40),
        [Call(bytearray, block) for block in [bytes(100_000)] * 100],
    ],
)
def test_objects_and_huge_allocations_are_refused(value):
    with pytest.raises(DataError):
        pickles.loads(pickle.dumps(value, 4))


def test_a_huge_memo_slot_costs_nothing_and_a_bottomless_key_is_refused():
    assert pickles.loads(b"K\x01r\xff\xff\xff\x7f.") == 1
    with pytest.raises(DataError, match="key"):
        pickles.loads(b"})" + b"\x85" * 1000 + b"Ns.")


@pytest.mark.filterwarnings("ignore:.*invalid.* escape sequence")
def test_garbling_gives_a_value_or_a_data_error():
    rng = random.Random(0)
    refused = 0
    for protocol in (2, 4, 5):
        whole = pickle.dumps((PLAIN, ARRAYS[:2], np.float32(1)), protocol)
        for _ in range(700):
            data = bytearray(whole)
            data[rng.randrange(len(data))] = rng.randrange(256)
            try:
                pickles.loads(bytes(data))
            except DataError:
                refused += 1
        with pytest.raises(DataError, match="garbled"):
            pickles.loads(whole[:-9])
    assert refused > 1000
