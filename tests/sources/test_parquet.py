import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from packline import UsageError
from packline.core.errors import PacklineError, Rejected
from packline.core.items import Item
from packline.core.recipe.source import SourceSettings
from packline.pipeline.resolve import resolve_source
from packline.sources import open_source
from packline.sources.layouts.parquet import row_groups
from tests.support.data import photo
from tests.support.sources import JPEG, listed


def table(path, group=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=group)
    return path


def test_what_datasets_wrote_keeps_its_own_label_numbers(hugging_face, tmp_path):
    features = hugging_face.Features(
        {"img": hugging_face.Image(), "fine": hugging_face.ClassLabel(names=["zebra", "ant"])}
    )
    for split, labels in (("train", [1, 0]), ("validation", [1]), ("test", [-1])):
        rows = {"img": [{"bytes": photo(n), "path": f"{n}.jpg"} for n in range(len(labels))], "fine": labels}
        hugging_face.Dataset.from_dict(rows, features).to_parquet(
            tmp_path / f"in/data/{split}-00000-of-00001.parquet"
        )
    found = listed("auto", tmp_path / "in")
    assert [(one.split, one.fields.get("label"), one.fields.get("class")) for one in found.good.values()] == [
        ("test", None, None),
        ("train", 1, "ant"),
        ("train", 0, "zebra"),
        ("valid", 1, "ant"),
    ]
    assert found.read("data/train-00000-of-00001.parquet:1") == photo(1)


def test_lists_of_images_and_plain_bytes(tmp_path):
    cells = [[{"bytes": JPEG + b"a", "path": None}, {"bytes": JPEG + b"b", "path": None}], []]
    found = listed("auto", table(tmp_path / "a.parquet", images=cells, id=[7, 8], text=["Two", "None"]))
    assert {id: (found.read(id)[-1:], own["captions"]) for id, own in found.fields.items()} == {
        7: (b"a", ["Two"]),
        "7#1": (b"b", ["Two"]),
    }
    assert "row 1" in found.bad[8]

    path = table(
        tmp_path / "b.parquet", key=["00", "01"], jpg=[JPEG, None], audio=[b"", b""], score=[float("nan"), 1]
    )
    found = listed("auto", path)
    assert (found.fields, list(found.bad)) == ({"00": {"key": "00"}}, ["01"]) and "audio" in found.notices


def test_boxes_need_their_format(tmp_path):
    path = table(
        tmp_path / "a.parquet", image=[JPEG], objects=[{"bbox": [[1.0, 2, 4, 6]], "category": ["cat"]}]
    )
    with pytest.raises(UsageError, match=r"source\.box_format"):
        listed("auto", path)
    assert listed("auto", path, box_format="xyxy").objects("a.parquet:0") == [("cat", [1, 2, 3, 4])]


def test_any_order_gives_the_same_bytes_and_a_change_is_noticed(tmp_path):
    images = {number: JPEG + bytes([number]) * number for number in range(60)}
    found = listed("auto", table(tmp_path / "a.parquet", 7, id=list(images), image=list(images.values())))
    for id in [*range(0, 60, 3), *random.Random(0).sample(list(images), 60)]:
        assert found.read(id) == images[id]
    found = listed("auto", tmp_path / "a.parquet")
    table(tmp_path / "a.parquet", id=[0], image=[JPEG + b"other"])
    with pytest.raises(Rejected, match="changed"):
        found.read(0)


def test_a_large_row_group_is_read_only_by_the_listing(tmp_path, monkeypatch):
    monkeypatch.setattr(row_groups, "_LARGE_GROUP", 0)
    found = listed("auto", table(tmp_path / "a.parquet", id=[1, 2, 3], image=[JPEG, None, JPEG + b"3"]))
    monkeypatch.delattr(row_groups, "rows_of")
    assert (found.read(3), found.read(1)) == (JPEG + b"3", JPEG)


def test_at_a_url(s3, tmp_path):
    table(tmp_path / "in/data/train-00000-of-00001.parquet", 1, id=[1, 2], image=[JPEG, JPEG + b"2"])
    s3.put_folder(tmp_path / "in", "in")
    source = open_source(resolve_source(SourceSettings(path=f"{s3.url}/in")))
    items = [one for one in source.list_items(frozenset()) if isinstance(one, Item)]
    assert [source.read(one.location, one.fingerprint) for one in items] == [JPEG, JPEG + b"2"]


def test_a_file_that_is_cut_or_has_no_images_is_named(tmp_path):
    with pytest.raises(PacklineError, match="no column of image bytes, only url"):
        listed("auto", path := table(tmp_path / "a.parquet", url=["x"]))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(PacklineError, match=r"a\.parquet is cut off"):
        listed("auto", path)
