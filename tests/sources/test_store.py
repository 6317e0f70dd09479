"""Other people's stores, written by their own libraries."""

import gzip

import lmdb
import pytest
import tensorflow as tf

import packline
from packline.core.errors import DataError, PacklineError
from packline.core.items import Item
from tests.support.data import photo
from tests.support.sources import listed, write_tar


def write_records(path, count, compression="", **features):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for number in range(count):
            example = {"image/encoded": {"bytes_list": {"value": [photo(number)]}}, **features}
            writer.write(tf.train.Example(features={"feature": example}).SerializeToString())
    return path


@pytest.mark.parametrize(
    "names",
    [
        [f"shard-{number}.tar" for number in (0, 1, 99, 100, 101)],
        [f"train-0000{number}-of-00003.tar" for number in range(3)],
        ["00001.tar", "00002.tar"],
        ["cats.tar", "dogs.tar"],
        ["0.tar.gz", "1.tgz"],
    ],
)
def test_tar_shards_under_any_names_are_one_split(tmp_path, names):
    for at, name in enumerate(names):
        write_tar(
            tmp_path / name, [(f"{at}_{n}.jpg", photo(n)) for n in range(3)], "w:gz" if "gz" in name else "w"
        )
    found = listed("auto", tmp_path)
    assert len(found.good) == len(packline.open(tmp_path)) == 3 * len(names)
    assert len({item.split for item in found.good.values()}) == 1 and "are lost" not in found.notices


@pytest.mark.parametrize(
    "pattern", ["train_00{}.tfrecord", "pets-train.tfrecord-0000{}-of-00002", "train-0000{}-of-00002"]
)
@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tfrecords_under_any_names_and_compression(tmp_path, pattern, compression):
    for number in range(2):
        write_records(tmp_path / pattern.format(number), 2, compression)
    found = listed("auto", tmp_path)
    assert [(item.split, found.read(id)) for id, item in found.good.items()] == [
        ("train", photo(n)) for n in (0, 1, 0, 1)
    ]


def test_gzip_under_a_plain_name_and_keys_that_each_shard_repeats(tmp_path):
    for number in range(2):
        path = write_tar(tmp_path / f"{number}.tar", [("0.jpg", photo(number)), ("0.txt", b"A cat")])
        path.write_bytes(gzip.compress(path.read_bytes()))
    found = listed("auto", tmp_path)
    assert {id: found.read(id) for id in found.good} == {"0": photo(0), "1.tar:0/0": photo(1)}
    assert "repeat an earlier one's key (1," in found.notices


def test_dots_in_names_and_members_that_lie_apart(tmp_path):
    images = [(f"cat.{number}.jpg", photo(number)) for number in range(3)]
    texts = [(f"cat.{number}.txt", b"%d" % number) for number in range(3)]
    found = listed(
        "auto", write_tar(tmp_path / "0.tar", [*images, ("7.jpg", photo(7)), *texts, ("7.npy", b"?")])
    )
    assert [(found.read(f"cat.{n}"), found.fields[f"cat.{n}"]["captions"]) for n in range(3)] == [
        (photo(n), [str(n)]) for n in range(3)
    ]
    assert len(found.good) == 4 and "7.npy in 0.tar" in found.notices


def test_what_lies_beside_the_shards_is_named(tmp_path):
    write_tar(tmp_path / "0.tar", [("0.jpg", photo(0))])
    (tmp_path / "labels.csv").write_text("0,cat")
    assert "labels.csv" in listed("auto", tmp_path).notices


def test_an_lmdb_of_unknown_layout_is_not_called_damaged(tmp_path):
    with lmdb.open(str(tmp_path)) as env, env.begin(write=True) as edit:
        edit.put(b"frame/one", b"not a picture")
    with pytest.raises(PacklineError, match=r"keys packline doesn't know.*frame/one"):
        packline.open(tmp_path)


def test_damage_names_its_shard(tmp_path):
    write_records(tmp_path / "train-000.tfr", 2)
    data = bytearray(write_records(tmp_path / "train-001.tfr", 2).read_bytes())
    data[-50] ^= 1
    (tmp_path / "train-001.tfr").write_bytes(data)
    with pytest.raises(DataError, match=r"train-001\.tfr"):
        list(packline.open(tmp_path))


def test_detection_features_become_objects(tmp_path):
    corners = {"xmin": 0.25, "xmax": 0.75, "ymin": 0.5, "ymax": 1}
    features = {
        f"image/object/bbox/{name}": {"float_list": {"value": [value]}} for name, value in corners.items()
    }
    features["image/object/class/text"] = {"bytes_list": {"value": [b"cat"]}}
    features["image/object/class/label"] = {"int64_list": {"value": [1]}}
    found = listed("auto", write_records(tmp_path / "train.record", 1, **features))
    (item,) = found.of(Item)
    assert found.objects(item.id) == [("cat", [0.25, 0.5, 0.5, 0.5])] and item.frame.normalized
