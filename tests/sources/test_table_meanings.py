"""What a table's rows say of their images: several captions, boxes, labels, and where the file is."""

import base64

import pytest

from tests.support.sources import JPEG, json_lines, listed, write, write_zip

IMAGES = {"a.jpg": JPEG, "b.jpg": JPEG}


def table(root, text, images=IMAGES, name="t.csv", **settings):
    return listed("auto", write(root, images | {name: text}) / name, **settings)


def test_a_row_for_each_caption(tmp_path):
    found = table(tmp_path, "image,caption\na.jpg,One\nb.jpg,Other\na.jpg,Two\n")
    assert {id: own["captions"] for id, own in found.fields.items()} == {
        "a.jpg": ["One", "Two"],
        "b.jpg": ["Other"],
    }


def test_a_row_for_each_box(tmp_path):
    rows = "a.jpg,dog,1,2,11,22\nb.jpg,,,,,\na.jpg,cat,5,5,6,7\nc.jpg,cat,9,9,x,1\n"
    found = table(tmp_path, "filename,class,xmin,ymin,xmax,ymax\n" + rows, IMAGES | {"c.jpg": JPEG})
    assert found.objects("a.jpg") == [("dog", [1, 2, 10, 20]), ("cat", [5, 5, 1, 2])]
    assert (found.fields["a.jpg"]["labels"], found.objects("b.jpg")) == ([1, 0], [])
    assert "line 5 of t.csv" in found.bad["c.jpg"]


@pytest.mark.parametrize(("form", "box"), [("xywh", [1, 2, 11, 22]), ("xyxy", [1, 2, 10, 20])])
def test_a_list_of_boxes_is_moved_only_if_its_form_is_known(tmp_path, form, box):
    text = json_lines({"image": "a.jpg", "boxes": [[1, 2, 11, 22]], "classes": ["cat"]})
    plain = table(tmp_path, text, name="t.jsonl", ignore_labels=True)
    assert "source.box_format" in plain.notices and plain.good["a.jpg"].frame is None
    assert table(tmp_path, text, name="t.jsonl", box_format=form).objects("a.jpg") == [("cat", box)]


def test_labels_are_whole_numbers(tmp_path):
    labels = [own["label"] for own in table(tmp_path, "image,label\na.jpg,0.0\nb.jpg,1.0\n").fields.values()]
    assert list(map(repr, labels)) == ["0", "1"]


@pytest.mark.parametrize("cell", ["a", "a.jpg", "/kaggle/input/x/train/a.jpg", "C:\\data\\train\\a.jpg"])
def test_an_image_is_found_where_only_one_can_be_meant(tmp_path, cell):
    found = table(tmp_path, f"id,label\n{cell},1\n", {"train/a.jpg": JPEG + b"a", "test/b.jpg": JPEG})
    assert [found.read(id) for id in found.good] == [JPEG + b"a"]


def test_of_two_images_with_one_name_a_pattern_chooses(tmp_path):
    images = {"small/a.jpg": JPEG, "large/a.jpg": JPEG + b"large"}
    found = table(tmp_path, "id,label\na,1\n", images, parts={"image": "large/{id}.jpg"})
    assert [found.read(id) for id in found.good] == [JPEG + b"large"]


@pytest.mark.parametrize("zipped", [False, True])
def test_metadata_in_each_splits_folder(tmp_path, zipped):
    files = {}
    for folder in ("train", "validation"):
        files |= {
            f"{folder}/0.jpg": JPEG,
            f"{folder}/metadata.jsonl": json_lines({"file_name": "0.jpg", "text": folder}),
        }
    found = listed("auto", write_zip(tmp_path / "in.zip", files) if zipped else write(tmp_path, files))
    items = [one for one in found.findings if getattr(one, "fields", None)]
    assert [(one.split, one.fields["captions"]) for one in items] == [
        ("train", ["train"]),
        ("valid", ["validation"]),
    ]


@pytest.mark.parametrize("name", ["images.tsv", "part-0.txt"])
def test_lines_of_base64_under_any_name(tmp_path, name):
    data = JPEG * 20
    found = table(tmp_path, f"7\t{base64.b64encode(data).decode()}\n", {}, name)
    assert found.read(7) == data
