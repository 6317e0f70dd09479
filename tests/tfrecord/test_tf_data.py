"""The kit on real TensorFlow, which is imported when a test needs it and not while collecting."""

import gc
import os
import pickle

import numpy as np
import pytest

from packline.compat import tfrecord as compat
from packline.core.errors import DataError, UsageError
from packline.formats.containers.tfrecord_frames import read_file
from packline.formats.tfrecord.example import decode, encode
from packline.formats.tfrecord.layout import ARRAY_DTYPES, layout_of
from packline.tfrecord import Writer, pipeline, read


@pytest.fixture
def tf():
    import tensorflow

    return tensorflow


def write(folder, records, name="fg"):
    with Writer(folder, name, shard_records=64) as writer:
        for record in records:
            writer.write(record)
    return folder


def numbered(folder, numbers):
    return write(folder, ({"n": n} for n in numbers))


def column(dataset, key):
    return [value for batch in dataset for value in batch[key].numpy().tolist()]


def keep_all(record):
    return record["n"], record["n"], True


def test_bare_tf_data_reads_our_bytes(tf, tmp_path):
    record = {"n": -(2**63), "gain": 0.1, "name": "猫", "blob": b"\xff", "data": np.arange(3, dtype="int16")}
    write(tmp_path, [record])
    (serialized,) = tf.data.TFRecordDataset(str(tmp_path / "fg-000.tfr")).as_numpy_iterator()
    features = tf.train.Example.FromString(serialized).features.feature
    assert features["n"].int64_list.value == [-(2**63)]
    assert features["gain"].float_list.value == [np.float32(0.1)]
    assert features["name"].bytes_list.value == ["猫".encode()]
    assert features["data"].bytes_list.value == [b"\0\0\1\0\2\0"]
    assert pickle.loads((tmp_path / "layout.pkl").read_bytes()) == {
        "n": {"dtype": "int64"},
        "gain": {"dtype": "float32"},
        "name": {"dtype": "str"},
        "blob": {"dtype": "str"},
        "data": {"shape": (3,), "dtype": "int16"},
    }


def test_we_read_tensorflows_bytes_with_no_layout(tf, tmp_path):
    path = tmp_path / "boxes.record"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for n, xs in enumerate([[0.5], [], [1.0, 2.0]]):
            features = {"n": {"int64_list": {"value": [-n]}}, "x": {"float_list": {"value": xs}}}
            features |= {"tag": {"bytes_list": {"value": [b"a"]}}} if n == 0 else {}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    assert [decode(record, None) for record in read_file(path)] == [
        {"n": 0, "x": 0.5, "tag": b"a"},
        {"n": -1, "x": []},
        {"n": -2, "x": [1.0, 2.0]},
    ]
    (batch,) = read(path, batch_size=3)
    assert batch["n"].numpy().tolist() == [0, -1, -2]
    assert batch["x"].to_list() == [[0.5], [], [1.0, 2.0]]
    assert batch["tag"].to_list() == [[b"a"], [], []]


def test_every_dtype_round_trips(tmp_path):
    record = {"empty": np.zeros((0, 2), "float32")}
    for dtype in map(np.dtype, ARRAY_DTYPES):
        limits = np.iinfo if dtype.kind in "iu" else np.finfo
        ends = [False, True] if dtype.kind == "b" else [limits(dtype).min, limits(dtype).max]
        record |= {dtype.name: np.array([ends, ends], dtype).T, f"one {dtype}": dtype.type(ends[1])}
    (batch,) = read(write(tmp_path, [record]))
    decoded = decode(encode(record, layout_of(record)), layout_of(record))
    for name, value in record.items():
        np.testing.assert_array_equal(batch[name].numpy()[0], value, strict=True)
        np.testing.assert_array_equal(decoded[name], value)


def test_order_repeat_and_seeded_shuffle(tmp_path):
    numbered(tmp_path / "fg", range(150))
    assert column(read(tmp_path, name="fg", batch_size=64, repeat=2), "n") == [*range(150)] * 2
    first, again = (
        column(read(tmp_path / "fg", batch_size=99, repeat=2, shuffle=True, seed=1), "n") for _ in "ab"
    )
    assert first == again
    assert sorted(first[:150]) == sorted(first[150:]) == [*range(150)]
    assert first[:150] != first[150:]


@pytest.mark.parametrize("rare", [range(100), range(900, 1000), range(0, 1000, 10)])
def test_balance_evens_out_nine_to_one_in_any_order(rare, tmp_path):
    write(tmp_path, ({"n": n, "class_id": 7 if n in rare else 3} for n in range(1000)))
    seen, again = (
        column(read(tmp_path, batch_size=500, repeat=4, balance="class_id", seed=0), "n") for _ in "ab"
    )
    assert seen == again
    assert 0.45 < np.mean([n in rare for n in seen]) < 0.55
    assert len(set(seen)) > 300  # Each pass draws other records of the common class.


@pytest.mark.parametrize("size", [0, 300_000])
def test_a_shard_cut_inside_a_record_is_refused(size, tmp_path):
    shard = write(tmp_path, [{"data": bytes(size)}] * 2) / "fg-000.tfr"
    whole = shard.read_bytes()
    assert len(column(read(tmp_path), "data")) == 2
    for kept in (*range(1, 20), len(whole) // 2 - 1):
        shard.write_bytes(whole[: len(whole) // 2 + kept])
        with pytest.raises(DataError, match=r"fg-000\.tfr is cut"):
            read(tmp_path)


def test_a_layout_that_would_run_code_is_refused(tmp_path):
    numbered(tmp_path, [1])
    (tmp_path / "layout.pkl").write_bytes(f"cos\nsystem\n(Vtouch {tmp_path}/ran\ntR.".encode())
    with pytest.raises(DataError, match=r"layout\.pkl.*os\.system"):
        read(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"batch_size": 0}, "batch_size"), ({"name": "gf"}, "fg"), ({"balance": "m"}, "balance on 'm'")],
)
def test_mistakes_are_named(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        read(numbered(tmp_path, [1]), **options)


def test_the_pipeline_filters_shuffles_and_augments(tmp_path):
    folders = numbered(tmp_path / "train", range(60)), numbered(tmp_path / "valid", range(6))

    def prepare(record):
        return record["n"], -record["n"], record["n"] % 2 == 0, "extra"

    def augment(dataset, random):
        return dataset.map(lambda x, *rest: (x + 100 * random, *rest))

    train, valid = pipeline(*folders, prepare, augment, batch_size=8)
    assert len(train.element_spec) == 2
    assert column(train, 0) != sorted(column(train, 0)) == [*range(100, 160, 2)]
    assert column(valid, 1) == [0, -2, -4]
    train, _ = pipeline(*folders, prepare, augment, retain_all=True, randomize_train=False)
    assert (column(train, 0), column(train, 3)) == ([*range(0, 60, 2)], [b"extra"] * 30)
    with pytest.raises(UsageError, match="prepare must return"):
        pipeline(*folders, lambda record: record, None)


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_keras_trains_an_epoch(tf, tmp_path):
    points = np.random.default_rng(0).normal(size=(256, 4)).astype("float32")
    for name, part in ("train", points[:224]), ("valid", points[224:]):
        write(tmp_path, ({"x": x, "y": float(x.sum())} for x in part), name)
    files = tmp_path.glob("train-*"), f"{tmp_path}/valid-*.tfr"
    train, valid = pipeline(*files, lambda record: (record["x"], record["y"], True), None, batch_size=8)
    model = tf.keras.Sequential([tf.keras.Input([4]), tf.keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(tf.keras.optimizers.SGD(0.1), "mse")
    history = model.fit(train, validation_data=valid, shuffle=False, verbose=0).history
    assert history["val_loss"][0] < 0.05


@pytest.mark.parametrize(("cache", "calls"), [(None, 6), ("Disabled", 6), ("RAM", 3), ("disk", 3)])
def test_what_each_cache_spares(cache, calls, tf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seen = []

    def prepare(record):
        return tf.numpy_function(lambda n: seen.append(n) or n, [record["n"]], tf.int64), 0, True

    train, valid = pipeline(numbered("data", range(3)), None, prepare, None, cache=cache)
    assert sorted(column(train, 0)) == sorted(column(train, 0)) == [0, 1, 2]
    assert (len(seen), valid) == (calls, None)
    assert sorted(os.listdir()) == ["data"] + ["disk-train.cache"] * (cache == "disk")


def test_a_disk_cache_is_per_split_reused_and_never_stale(tf, tmp_path):
    folders = numbered(tmp_path / "train", [1, 2]), numbered(tmp_path / "valid", [3])

    def splits(factor):
        def prepare(record):
            return tf.cond(record["n"] > 0, lambda: record["n"] * factor, lambda: record["n"]), 0, True

        datasets = pipeline(*folders, prepare, None, randomize_train=False, cache=tmp_path / "c")
        return [column(dataset, 0) for dataset in datasets]

    def stamps():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("c-train.cache/*/*.index")}

    assert splits(1) == [[1, 2], [3]]
    before = stamps()
    assert splits(1) == [[1, 2], [3]]
    assert stamps() == before
    status = (folders[0] / "fg-000.tfr").stat()
    os.utime(numbered(folders[0], [4, 5]) / "fg-000.tfr", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert splits(1) == [[4, 5], [3]]
    assert splits(10) == [[40, 50], [30]]
    assert len(stamps()) == 1


def test_a_cache_that_was_cut_short_is_not_served(tf, tmp_path):
    numbered(tmp_path / "data", range(100))
    failing = {50}

    def prepare(record):
        return (
            tf.numpy_function(lambda n: int("x") if int(n) in failing else n, [record["n"]], tf.int64),
            0,
            True,
        )

    with pytest.raises(tf.errors.OpError):
        pipeline(tmp_path / "data", None, prepare, None, cache=tmp_path / "c")
    failing.clear()
    train, _ = pipeline(tmp_path / "data", None, prepare, None, cache=tmp_path / "c")
    next(iter(train))
    assert sorted(column(train, 0)) == [*range(100)]


def test_the_old_names_work_with_a_writer_that_is_never_closed(tf, tmp_path):
    writer = compat.TfrWriter(opath=str(tmp_path), data_set="fg", tfr_size=2)
    for n in range(5):
        features, layout = compat.tfr_serialize(n=n, class_id=n % 2, data=np.full(2, n, "uint8"))
        assert features["n"] == tf.train.Feature(int64_list={"value": [n]})
        writer.write_record(features, layout)
    with pytest.raises(DataError, match="'n'"):
        writer.write_record(compat.tfr_serialize(n="five")[0], layout)
    assert len(list(tmp_path.glob("*.tfr"))) == 2
    del writer
    gc.collect()
    files, layout_file = sorted(map(str, tmp_path.glob("*.tfr"))), str(tmp_path / "layout.pkl")
    assert column(compat.TfrReader(layout_file, files, batch_size=2).items(), "n") == [*range(5)]
    assert column(compat.TfrReader(layout_file, files, resample=True).items(), "class_id").count(1) == 2
    (last,) = tf.data.TFRecordDataset(files[2:]).map(compat.make_tfr_parser(layout_file))
    assert last["data"].numpy().tolist() == [4, 4]
    train, valid = compat.data_pipe(lambda: (files[:2], files[2:], layout_file), keep_all, lambda d, _: d)
    assert (sorted(column(train, 0)), column(valid, 0)) == ([0, 1, 2, 3], [4])
