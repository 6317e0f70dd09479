"""Where the replaced TFRecord kit differs from `packline.tfrecord`."""

import numpy as np
import pytest
import tensorflow as tf

from packline.compat import tfrecord as kit


@pytest.fixture
def stored(tmp_path):
    writer = kit.TfrWriter(tmp_path, "fg", 64)
    for number in range(200):
        writer.write_record(*kit.tfr_serialize(n=number, x=np.float32([number, 1])))
    writer.close()
    return sorted(map(str, tmp_path.glob("*.tfr"))), str(tmp_path / "layout.pkl")


@pytest.mark.parametrize("given", [list, tf.constant, tf.data.Dataset.from_tensor_slices])
def test_each_pass_ends_with_its_own_short_batch(stored, given):
    files, layout = stored
    reader = kit.TfrReader(layout, given(files), batch_size=64, repeat=2)
    assert [len(batch["n"]) for batch in reader.dataset] == [64, 64, 64, 8] * 2


@pytest.mark.parametrize("cache", [None, "", False, "ram"])
def test_the_pipe_drops_the_valid_flag_after_its_filter(stored, cache):
    files, layout = stored
    _, valid = kit.data_pipe(
        lambda: (files, files, layout),
        lambda record: (record["x"], record["x"], record["n"] % 2 == 0, 0.5, record["n"]),
        lambda dataset, random: dataset.map(lambda given, target, share, id: (given, target, share, -id)),
        batch_size=200,
        retain_all=True,
        cache=cache,
    )
    ((*_, ids),) = (batch for batch in valid if len(batch) == 4)
    assert sorted(-ids.numpy()) == list(range(0, 200, 2))


def test_the_kits_other_names(tmp_path, stored):
    kit.layout_save(kit.chake_dir(tmp_path / "copy"))
    assert kit.get_next_batch(tmp_path / "copy/layout.pkl", stored[0], 3)["x"].shape == (3, 2)
