"""What LabelMe, CVAT, Label Studio and VIA can draw, and the faults that their files can have."""

import base64
import json

import numpy as np
import pytest

from packline import DataError, UsageError
from tests.support.sources import JPEG, listed, write


def shape(kind, points, label="cat", **more):
    return {"label": label, "points": points, "shape_type": kind} | more


def labelme(*shapes, **more):
    return json.dumps(
        {"shapes": shapes, "imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 50} | more, indent=1
    )


def cvat(shapes, meta=""):
    image = f'<image id="0" name="a.jpg" width="100" height="50">\n{shapes}</image>'
    return f"<annotations>\n<version>1.1</version><meta><task>{meta}</task></meta>\n{image}</annotations>"


def result(kind, value, **more):
    return {
        "type": kind,
        "value": value,
        "from_name": "n",
        "original_width": 200,
        "original_height": 100,
    } | more


def task(*results, name="a.jpg", **more):
    return {
        "data": {"image": f"/data/upload/1/0123abcd-{name}"},
        "annotations": [{"result": results, "was_cancelled": False}],
    } | more


def via(*regions):
    listed = [{"shape_attributes": place, "region_attributes": attributes} for place, attributes in regions]
    return json.dumps({"a.jpg9": {"filename": "a.jpg", "regions": listed, "file_attributes": {}}})


def read(tmp_path, name, text, **settings):
    return listed("auto", write(tmp_path, {"a.jpg": JPEG, name: text}), **settings)


def test_labelmes_shapes(tmp_path):
    text = labelme(
        shape("rectangle", [[30, 20], [10, 5]], flags={"blurred": True}),
        shape("circle", [[50, 25], [53, 29]], "ball"),
        shape("linestrip", [[1, 1], [5, 1], [5, 9]], "wire", description="thin"),
        shape("polygon", [[0, 0], [4, 0], [4, 4]], "dog", group_id=1),
        shape("polygon", [[6, 6], [9, 6], [9, 9]], "dog", group_id=1),
        shape("point", [[3, 1]], "nose", group_id=1),
        flags={"day": True, "rain": False},
    )
    found = read(tmp_path, "a.json", text)
    boxes = [
        ("cat", [10, 5, 20, 15]),
        ("ball", [45, 20, 10, 10]),
        ("wire", [1, 1, 4, 8]),
        ("dog", [0, 0, 9, 9]),
    ]
    fields = found.fields["a.jpg"]
    assert found.objects("a.jpg") == boxes and fields["tags"] == ["day"]
    assert fields["lines"][2] == [[1, 1, 5, 1, 5, 9]] and fields["keypoints"][3] == [3, 1, 2]
    assert fields["polygons"][3] == [[0, 0, 4, 0, 4, 4], [6, 6, 9, 6, 9, 9]]
    assert np.allclose(np.hypot(*(np.reshape(fields["polygons"][1], (-1, 2)) - [50, 25]).T), 5)
    assert fields["attributes"][:3] == [{"blurred": True}, {}, {"description": "thin"}]


def test_labelmes_pictures_are_found_by_name_by_path_or_inside(tmp_path):
    files = {
        "labels/a.json": labelme(imagePath="..\\photos\\one.jpg"),
        "labels/b.json": labelme(imageData=base64.b64encode(JPEG + b"inside").decode()),
        "labels/lost.json": labelme(imagePath="lost.jpg"),
        "photos/one.jpg": JPEG,
        "photos/unlabelled.jpg": JPEG,
    }
    found = listed("auto", write(tmp_path, files))
    assert (
        list(found.good) == ["photos/one.jpg", "labels/b.json"]
        and found.read("labels/b.json") == JPEG + b"inside"
    )
    assert "lost.json" in found.notices and "source.keep_unlabelled" in found.notices
    assert "photos/unlabelled.jpg" in listed("auto", tmp_path, keep_unlabelled=True).good
    assert list(listed("auto", tmp_path / "labels/a.json").good) == ["photos/one.jpg"]


def test_cvats_shapes_and_attributes(tmp_path):
    meta = """<labels><label><name>dog</name></label><label><name>cat</name><attributes>
        <attribute><name>age</name><input_type>number</input_type></attribute></attributes></label></labels>"""
    shapes = """<box label="cat" xtl="10" ytl="20" xbr="30" ybr="24" rotation="90" occluded="1">
        <attribute name="age">3</attribute></box><ellipse label="dog" cx="50" cy="25" rx="10" ry="4" rotation="90"/>
        <mask label="dog" rle="1, 2, 1" left="4" top="1" width="2" height="2"/><tag label="night"/>"""
    found = read(tmp_path, "annotations.xml", cvat(shapes, meta))
    fields = found.fields["a.jpg"]
    assert found.objects("a.jpg") == [
        ("cat", [18, 12, 4, 20]),
        ("dog", [46, 15, 8, 20]),
        ("dog", [4, 1, 2, 2]),
    ]
    assert fields["rotated_boxes"][0] == [22, 12, 22, 32, 18, 32, 18, 12] and fields["labels"] == [1, 0, 0]
    assert fields["masks"][2]["counts"] == [202, 1, 48, 1, 4748] and fields["tags"] == ["night"]
    assert fields["attributes"][0] == {"age": 3, "occluded": True}
    assert listed("auto", tmp_path / "annotations.xml").fields == found.fields


def test_label_studios_results(tmp_path):
    box = {"x": 10, "y": 10, "width": 10, "height": 4, "rotation": 90, "rectanglelabels": ["cat"]}
    tasks = [
        task(
            result("rectanglelabels", box, id="r"),
            result("textarea", {"text": ["Tom"]}, id="r"),
            result(
                "ellipselabels", {"x": 50, "y": 50, "radiusX": 5, "radiusY": 5, "ellipselabels": ["ball"]}
            ),
            result("choices", {"choices": ["day"]}),
            predictions=[{"result": [result("rectanglelabels", box)]}],
        ),
        task(name="b.jpg", annotations=[{"result": [result("rectanglelabels", box)], "was_cancelled": True}]),
    ]
    found = read(write(tmp_path, {"b.jpg": JPEG}), "export.json", json.dumps(tasks))
    assert found.objects("a.jpg") == [("cat", [16, 10, 4, 20]), ("ball", [90, 45, 20, 10])]
    assert found.fields["a.jpg"]["attributes"][0] == {"n": ["Tom"]} and found.fields["a.jpg"]["tags"] == [
        "day"
    ]
    assert list(found.good) == ["a.jpg"] and "b.jpg" in found.notices


def test_label_studios_choices_alone_are_classes(tmp_path):
    found = read(tmp_path, "export.json", json.dumps([task(result("choices", {"choices": ["cat"]}))]))
    assert found.places == {"a.jpg": (None, "cat")}


def test_vias_shapes_and_its_class_attribute(tmp_path):
    ellipse = {"name": "ellipse", "cx": 50, "cy": 25, "rx": 10, "ry": 4, "theta": np.pi / 2}
    text = via(
        (ellipse, {"breed": "pug", "mood": "calm"}),
        ({"name": "point", "cx": 3, "cy": 4}, {"breed": {"tabby": True}}),
    )
    with pytest.raises(UsageError, match=r"source\.label_column=breed"):
        read(tmp_path, "via.json", text)
    found = listed("auto", tmp_path, label_column="breed")
    assert found.objects("a.jpg") == [("pug", [46, 15, 8, 20]), ("tabby", [2.5, 3.5, 1, 1])]
    assert found.fields["a.jpg"]["attributes"] == [{"mood": "calm"}, {}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", labelme(shape("cuboid", [[1, 1]]), shape("rectangle", [[1, 2], [4, 6]]))),
        ("a.xml", cvat('<cuboid label="cat"/><box label="cat" xtl="1" ytl="2" xbr="4" ybr="6"/>')),
    ],
    ids=["labelme", "cvat"],
)
def test_a_cuboid_stops_the_pack_unless_it_is_left_out(tmp_path, name, text):
    with pytest.raises(UsageError, match=r"cuboid.*source\.ignore_labels"):
        read(tmp_path, name, text)
    found = listed("auto", tmp_path, ignore_labels=True)
    assert found.objects("a.jpg") == [("cat", [1, 2, 3, 4])] and "cuboid" in found.notices


@pytest.mark.parametrize(
    ("name", "text", "where"),
    [
        ("a.json", labelme(shape("polygon", [[1, 1], [2, "x"], [3, 3]])), "shape 1 of a.json"),
        ("a.json", labelme()[:-9], "line 5 of a.json"),
        ("a.json", '{"imagePath": "a.jpg", "shapes": ' + "[" * 100_000, "nested"),
        ("a.xml", cvat('<box label="cat" xtl="1"/>'), "line 4 of a.xml"),
        (
            "a.xml",
            cvat('<mask label="cat" rle="1" left="0" top="0" width="99999" height="99999"/>'),
            "500,000,000",
        ),
        ("b.json", json.dumps([task(result("rectanglelabels", {"x": 1}))]), "task 1 of b.json"),
        ("b.json", via(({"name": "rect", "x": 1e999}, {"class": "cat"})), "region 1 of a.jpg"),
        ("a.txt", "1 1 5 1 5 5 1 5 ship 0\n1 1 5 1 5 ship 0\n", "line 2 of a.txt"),
        ("a.txt", f"Car{' 1' * 14}\nCar 1 2\n", "line 2 of a.txt"),
    ],
    ids=range(9),
)
def test_a_bad_shape_rejects_its_image_by_its_place(tmp_path, name, text, where):
    assert where in read(tmp_path, name, text).bad["a.jpg"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", cvat("<box>"), "line 4"),
        ("a.xml", cvat("<a>" * 200), "nested over 100"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]>' + cvat(""), "entity"),
        ("a.xml", "<annotations><version>1.1</version><track/></annotations>", "CVAT for images"),
        ("b.json", json.dumps([task()], indent=1).replace("false", "flase"), "line 9"),
    ],
    ids=range(5),
)
def test_a_malformed_export_stops_the_pack(tmp_path, name, text, cause):
    with pytest.raises((DataError, UsageError), match=cause):
        read(tmp_path, name, text)
