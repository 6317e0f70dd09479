"""Tables of tags, of conversations and with no header, and how a folder's table is found."""

import json

import pytest

from packline import UsageError
from packline.sources.detection import detect_kind
from tests.support.sources import JPEG, listed, write

PHOTOS = {f"images/{name}.jpg": JPEG for name in "abc"}


def read(tmp_path, name, text, **settings):
    return listed("auto", write(tmp_path, PHOTOS | {name: text}), **settings)


def column(found, name):
    return [fields.get(name) for fields in found.fields.values()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.csv", "image_name,tags\na,haze Road\nb,haze\nc,\n"),
        ("train.csv", "file_name,labels\na.jpg,haze|Road\nb.jpg,haze\nc.jpg,\n"),
        ("train.csv", "file_name,labels\na.jpg,\"['haze', 'Road']\"\nb.jpg,['haze']\nc.jpg,[]\n"),
        ("train.csv", "id,Road,haze\na,1,1\nb,0,1\nc,0,0\n"),
        ("train.csv", "id,Road,haze\na,1.0,1.0\nb,0.0,1.0\nc,0.0,0.0\n"),
        (
            "a.json",
            json.dumps(
                [
                    {"image": f"{name}.jpg", "tags": own}
                    for name, own in zip("abc", (["haze", "Road"], ["haze"], []), strict=True)
                ]
            ),
        ),
    ],
    ids=["spaces", "bars", "lists", "flags", "decimal flags", "json"],
)
def test_tags(tmp_path, name, text):
    found = read(tmp_path, name, text)
    assert column(found, "tags") == [["Road", "haze"], ["haze"], []]
    assert column(found, "tag_labels") == [[0, 1], [1], []] and column(found, "class") == [None] * 3


def test_names_with_spaces_are_one_class(tmp_path):
    found = read(
        tmp_path, "a.csv", "path,labels\na.jpg,golden retriever\nb.jpg,labrador retriever\nc.jpg,pug"
    )
    assert column(found, "class") == ["golden retriever", "labrador retriever", "pug"]


def test_a_named_column_gives_classes_or_tags(tmp_path):
    text = "id,label,Breed,Seen\na,x,pug,day;rain\nb,y,collie,day\nc,x,pug,day"
    found = read(tmp_path, "a.csv", text, label_column="Breed")
    assert column(found, "label") == [1, 0, 1] and column(found, "source_label") == ["x", "y", "x"]
    assert column(listed("auto", tmp_path, label_column="seen"), "tags") == [
        ["day", "rain"],
        ["day"],
        ["day"],
    ]
    with pytest.raises(UsageError, match="breed"):
        listed("auto", tmp_path, label_column="bread")


def test_each_conversation_is_a_record(tmp_path):
    turns = [[{"from": "human", "value": text}] for text in ("One?", "Two?", "No picture?", "Both?")]
    rows = [
        {"id": "7", "image": "a.jpg"},
        {"id": "7", "image": "a.jpg"},
        {"id": "8"},
        {"id": "9", "image": ["a.jpg", "b.jpg"]},
    ]
    text = json.dumps([row | {"conversations": own} for row, own in zip(rows, turns, strict=True)])
    found = listed("auto", write(tmp_path, PHOTOS | {"llava.json": text}) / "llava.json")
    assert list(found.good) == ["7", "7#1"] and column(found, "conversations") == turns[:2]
    assert "entry 3 of llava.json" in found.notices and "names 2 images" in found.bad["llava.json:4"]


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("a.jpg 2\nb.jpg 0\nc.jpg 2\n", "label", [2, 0, 2]),
        ("images\\a.jpg,cat\nimages\\b.jpg,dog\nimages\\c.jpg,cat\n", "class", ["cat", "dog", "cat"]),
        ("a.jpg\tOPEN\nb.jpg\t24 h\nc.jpg\t007\n", "captions", [["OPEN"], ["24 h"], ["007"]]),
        ("a.jpg#0\tA cat\na.jpg#1\tA pet\nb.jpg#0\tA dog\n", "captions", [["A cat", "A pet"], ["A dog"]]),
    ],
    ids=["numbers", "names", "texts", "flickr"],
)
def test_lists_with_no_header(tmp_path, text, name, values):
    assert column(read(tmp_path, "list.txt", text), name) == values
    assert column(listed("auto", tmp_path / "list.txt"), name) == values


def test_a_lists_numbers_are_named_by_a_file_or_by_the_folders(tmp_path):
    files = {"x/1.jpg": JPEG, "y/1.jpg": JPEG, "train.txt": "x/1.jpg 1", "val.txt": "y/1.jpg 0"}
    assert listed("auto", write(tmp_path, files)).places == {
        "x/1.jpg": ("train", "x"),
        "y/1.jpg": ("valid", "y"),
    }
    assert column(listed("auto", write(tmp_path, {"synsets.txt": "cat\ndog"})), "class") == ["dog", "cat"]


def test_a_list_may_name_more_images_than_the_folder_has(tmp_path):
    found = read(tmp_path, "list.txt", "a.jpg 0\nb.jpg 0\nd.jpg 1")
    assert len(found.good) == 2 and not found.bad and "line 3 of list.txt" in found.notices
    assert list(listed("auto", tmp_path / "list.txt").bad) == ["d.jpg"]


def test_a_list_of_several_numbers_stops(tmp_path):
    with pytest.raises(UsageError, match="several numbers"):
        read(tmp_path, "list.txt", "a.jpg 1,2,30,40,0\nb.jpg 5,6,30,40,1")


@pytest.mark.parametrize(
    "text", ["My labels\n\nlabel;Image ID\nx;a\ny;b\n", "sep=,\nid,label\na,x\nb,y"], ids=["title", "sep"]
)
def test_a_table_of_ids_is_found_as_a_spreadsheet_saves_it(tmp_path, text):
    assert column(read(tmp_path, "sheet.csv", text), "class") == ["x", "y"]


def test_an_empty_export_and_a_list_with_further_cells_stop(tmp_path):
    with pytest.raises(UsageError, match="is empty"):
        read(tmp_path / "a", "annotations.xml", "")
    with pytest.raises(UsageError, match="no header"):
        read(tmp_path / "b", "list.tsv", "a.jpg\tA cat\tcat\nb.jpg\tA dog\tdog")


def test_a_competitions_folder(tmp_path):
    files = {
        "train/1.jpg": JPEG,
        "test/1.jpg": JPEG,
        "train.csv": "id,label\n1,pug",
        "sample_submission.csv": "id,label\n1,x",
    }
    assert listed("auto", write(tmp_path, files)).places == {
        1: ("train", "pug"),
        "test/1.jpg": ("test", None),
    }


def test_class_folders_give_way_only_to_a_table_of_labels(tmp_path):
    files = {"cat/a.jpg": JPEG, "dog/b.jpg": JPEG}
    assert detect_kind(write(tmp_path, files | {"a.csv": "path,bytes\na.jpg,9\nb.jpg,9"})) == "folder"
    assert detect_kind(write(tmp_path, {"a.csv": "path,label\na.jpg,9\nb.jpg,9"})) == "table"


def test_a_table_that_lists_few_of_the_images_stops(tmp_path):
    with pytest.raises(UsageError, match="lists only 1 of the 3 images"):
        read(tmp_path, "a.csv", "path,label\na.jpg,cat")
