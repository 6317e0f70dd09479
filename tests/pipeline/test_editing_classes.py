"""`classes`, `filter.exclude`, each source's own settings, and tables from Python."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import packline
from tests.scenes.painting import encode
from tests.scenes.trials import as_options
from tests.support.commands import refused, succeeds
from tests.support.data import photo
from tests.support.sources import write


def write_yolo(root, names, *pictures, start=0):
    files = {"classes.txt": "\n".join(names)}
    for number, labels in enumerate(pictures):
        files[f"images/{number}.jpg"] = photo(start + number)
        files[f"labels/{number}.txt"] = "".join(
            f"{label} 0.{at + 2} .5 .2 .2\n" for at, label in enumerate(labels)
        )
    return write(root, files)


def column(output, name, split=None):
    return [record.get(name) for record in packline.open(output, split)]


@pytest.mark.parametrize("augment", [{}, {"augment": ["HorizontalFlip"]}], ids=["plain", "augmented"])
def test_a_rename_or_a_merge_decodes_nothing(server, spy, tmp_path, augment):
    source, out = write_yolo(tmp_path / "in", ["dust", "RBC", "WBC"], [0, 1], [2, 1], [0]), tmp_path / "out"
    succeeds("pack", source, "-o", out, *as_options(augment))
    boxes, _ = column(out, "boxes"), spy.take_decodes()
    report = succeeds(
        "pack", source, "-o", out, *as_options(augment | {"classes.rename": {"dust": "speck", "RBC": "WBC"}})
    )
    assert spy.take_decodes() == [] and report["changes"]["relabelled"]["total"] == 3
    assert (column(out, "labels"), column(out, "boxes")) == ([[0, 1], [1, 1], [0]], boxes)
    assert column(out, "classes")[0] == packline.open(out).classes == ["speck", "WBC"]


def test_dropped_objects_go_and_their_pictures_stay(server, tmp_path):
    source, out = write_yolo(tmp_path / "in", ["dust", "RBC", "WBC"], [0, 1], [2, 1], [0]), tmp_path / "out"
    assert "did you mean 'RBC'" in refused("pack", source, "-o", out, "--set", "classes.drop=[RBCs]")
    edits = {"classes": {"rename": {"RBC": "cell", "WBC": "cell"}, "drop": ["dust"]}}
    succeeds("pack", source, "-o", out, "--format", "yolo", *as_options(edits))
    assert column(out, "labels") == [[0], [0, 0], []] and packline.open(out).classes == ["cell"]
    assert [*map(float, (out / "labels/train/0.txt").read_text().split())] == pytest.approx(
        [0, 0.3, 0.5, 0.2, 0.2], abs=1e-3
    )


def test_classes_of_pictures_and_tags(server, tmp_path):
    source = write(tmp_path / "in", {f"{name}/1.jpg": photo(at) for at, name in enumerate("abcd")})
    edits = as_options({"classes": {"rename": {"c": "b"}, "drop": ["a"]}})
    assert succeeds("pack", source, "-o", tmp_path / "out", *edits)["excluded_by"] == {"drop": 1}
    assert column(tmp_path / "out", "label") == [0, 0, 1]
    write(source, {"tags.csv": "path,tags\na/1.jpg,a\nb/1.jpg,b|c|d"})
    succeeds("pack", source / "tags.csv", "-o", tmp_path / "tags", *edits)
    assert column(tmp_path / "tags", "tags") == [[], ["b", "d"]] and column(
        tmp_path / "tags", "tag_labels"
    ) == [[], [0, 1]]


def test_each_source_has_its_own_settings(server, tmp_path):
    first = write_yolo(tmp_path / "first", ["cat", "dog"], [0, 1])
    second = write(
        tmp_path / "second", {"a.jpg": photo(9), "metadata.csv": "path,x,y,w,h,class\na.jpg,1,2,3,4,cat"}
    )
    paths = [str(first), {"path": str(second), "box_format": "xywh", "rename": {"cat": "lion"}}]
    packline.pack({"source": {"path": paths}}, output=tmp_path / "out")
    assert column(tmp_path / "out", "classes") == [["cat", "dog"], ["lion"]] and column(
        tmp_path / "out", "labels"
    )[1] == [2]
    with pytest.raises(packline.UsageError, match="box_format"):
        packline.pack(
            {"source": {"path": [str(first), {"path": str(second), "box_fromat": "xywh"}]}},
            output=tmp_path / "b",
        )


def test_cityscapes_gets_its_train_ids(server, tmp_path):
    files = {
        "leftImg8bit/val/bonn/bonn_1_leftImg8bit.png": photo(0, (34, 2), "PNG"),
        "gtFine/val/bonn/bonn_1_gtFine_labelIds.png": encode(
            Image.fromarray(np.tile(np.arange(34, dtype=np.uint8), (2, 1))), "PNG"
        ),
    }
    succeeds("pack", "cityscapes", "--source", write(tmp_path / "in", files), "-o", tmp_path / "out")
    data = packline.open(tmp_path / "out")
    labels = data[0]["mask"][0]
    assert np.flatnonzero(labels != 255).tolist() == [7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]
    assert labels[labels != 255].tolist() == [*range(19)] and data.classes[labels[26]] == "car"
    assert "classes.values" in refused(
        "pack",
        "cityscapes",
        "--source",
        tmp_path / "in",
        "-o",
        tmp_path / "b",
        *as_options({"classes": {"values": {}}, "classes.drop": ["car"]}),
    )


def test_an_edit_to_the_exclusions_is_noticed_and_decodes_nothing(server, spy, tmp_path):
    source = write(
        tmp_path / "in", {f"{number}.jpg": photo(number) for number in range(4)} | {"bad.jpg": "no picture"}
    )
    out, ids = tmp_path / "out", write(tmp_path, {"ids.txt": "# blurred\r\nbad.jpg\r\n"}) / "ids.txt"
    command = ("pack", source, "-o", out, "--set", f"filter.exclude={ids}")
    assert not succeeds(*command)["rejected"] and len(spy.take_decodes()) == 4
    ids.write_text("bad.jpg\n 2.jpg \n\n22.jpg")
    report = succeeds(*command)
    assert column(out, "id") == ["0.jpg", "1.jpg", "3.jpg"] and spy.take_decodes() == []
    assert report["excluded_by"] == {"exclude": 2} and "(22.jpg)" in report["warnings"][0]
    ids.unlink()
    assert succeeds("repair", out, "--indices", 1)["processed"] == 1 and "no file" in refused(*command)


def test_an_id_that_two_splits_have_is_excluded_by_its_split(server, tmp_path):
    files = {f"{split}/a.jpg": photo(at) for at, split in enumerate(("train", "val"))}
    source = write(tmp_path / "in", files | {"metadata.csv": "id,path\n7,train/a.jpg\n7,val/a.jpg"})
    command = (
        "pack",
        source,
        "-o",
        tmp_path / "out",
        "--set",
        f"filter.exclude={write(tmp_path, {'ids': '7'})}/ids",
    )
    assert "valid/7" in refused(*command)
    write(tmp_path, {"ids": "valid/7"})
    assert {name: one["records"] for name, one in succeeds(*command)["splits"].items()} == {
        "train": 1,
        "valid": 0,
    }


def test_a_table_from_python(server, tmp_path, monkeypatch):
    import pandas as pd
    import pyarrow as pa

    monkeypatch.chdir(write(tmp_path, {f"in/{number}.jpg": photo(number) for number in range(3)}))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    paths = [Path(f"in/{number}.jpg") for number in range(3)]
    frame = pd.DataFrame(
        {"path": paths, "label": pd.Categorical(["dog", "cat", "dog"]), "age": [1.5, None, 3]}
    )
    packline.pack(source=frame[::2], output="out")
    assert packline.pack(source=frame, output="out")["processed"] == 1
    assert [column("out", name) for name in ("id", "label", "age")] == [
        [*map(str, paths)],
        [1, 0, 1],
        [1.5, None, 3],
    ]
    packline.pack(source=pa.table({"image": [photo(5)], "caption": ["Five"]}), output="bytes")
    assert column("bytes", "captions") == [["Five"]]
