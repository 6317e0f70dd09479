import pytest

from packline.formats.shard_names import TAR, TFRECORD, by_split, lost_shards, shard_name, skips_numbers


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("shard-7.tar", (TAR, "shard", 7, None)),
        ("00012.TAR.GZ", (TAR, "", 12, None)),
        ("a.tgz", (TAR, "a", None, None)),
        ("train-00001-of-00003.tar", (TAR, "train", 1, 3)),
        ("train-00001-of-00003-9f3a1.tar", (TAR, "train", 1, 3)),
        ("train_000.tfrecord", (TFRECORD, "train", 0, None)),
        ("fg-1000.tfr", (TFRECORD, "fg", 1000, None)),
        ("mnist-test.tfrecord-00000-of-00001", (TFRECORD, "mnist-test", 0, 1)),
        ("val.records.3.bz2", (TFRECORD, "val", 3, None)),
        ("validation-00005-of-00128", (None, "validation", 5, 128)),
        ("a.tar.md5", (None, "a.tar.md", 5, None)),
        ("a.tfrecord.index", (None, "a.tfrecord.index", None, None)),
    ],
)
def test_what_a_name_says(file, expected):
    assert shard_name(file)[1:5] == expected


@pytest.mark.parametrize(
    "expected",
    [
        {None: ["shard-0.tar", "shard-1.tar", "shard-99.tar", "shard-100.tar"]},
        {None: ["3fa9c1.tar", "b7710e.tar", "cats.tar"]},
        {None: ["worker0-000.tar", "worker1-000.tar"]},
        {None: ["00-512x512-798.tfrec", "01-512x512-798.tfrec"]},
        {None: ["train_val-0.tar"]},
        {"train": ["train00-2071.tfrec", "train01-2071.tfrec"], "test": ["test00-687.tfrec"]},
        {"train": ["train-a.tar", "train-b.tar"], "valid": ["pets_val2017.tar"]},
        {"train": ["train.record"], "spare": ["spare.record"]},
        {"fg": ["fg-000.tfr", "fg-001.tfr"], "bg": ["bg-000.tfr"]},
        {"unnamed": ["000.tar"], "valid": ["val-000.tar"]},
    ],
)
def test_shards_fall_into_splits(expected):
    assert by_split(file for files in expected.values() for file in reversed(files)) == expected


@pytest.mark.parametrize(
    ("files", "lost"),
    [
        ("a_001.tfrecord a_002.tfrecord", ""),
        ("a-1-of-2.tar a-2-of-2.tar", ""),
        ("a-1-of-3.tar a-3-of-3.tar", "a-2-of-3.tar"),
        ("a.record-00000-of-00002", "a.record-00001-of-00002"),
        ("a-8.tar.gz a-10.tar.gz b-9.tar.gz", "a-9.tar.gz"),
        ("train2014.tar train2017.tar n01440764.tar n01443537.tar", ""),
    ],
)
def test_names_show_which_shards_are_lost(files, lost):
    assert list(lost_shards(files.split())) == lost.split()


def test_a_wide_gap_is_only_doubted():
    files = ["s-0.tar", "s-1.tar", "s-99.tar"]
    assert (list(lost_shards(files)), skips_numbers(files)) == ([], "s-99.tar")
