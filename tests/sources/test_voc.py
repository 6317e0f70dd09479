import pytest

from packline.core.items import FieldDeclaration
from packline.core.schema import FieldType
from tests.support.sources import JPEG, listed, write

BOX = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>60.5</ymax></bndbox>"
CAT = f"<object><name>cat</name><difficult/>{BOX}</object>"


def xml(*objects):
    return "\n".join(
        ["<annotation><size><width>100</width><height>80</height></size>", *objects, "</annotation>"]
    )


def devkit(root, **annotations):
    files = {f"JPEGImages/{name}.jpg": JPEG for name in annotations}
    return write(root, files | {f"Annotations/{name}.xml": text for name, text in annotations.items()})


def test_lists_give_the_splits_and_trainval_makes_no_leak(tmp_path):
    root = devkit(tmp_path / "VOCdevkit/VOC2012", **dict.fromkeys("abcd", xml(CAT)))
    lists = {"train": "a\r\n", "val": "b\n\n", "trainval": "a\nb\n", "test": "c", "cat_train": "a  1\nb -1"}
    write(root, {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()})
    found = listed("auto", root)
    assert [item.split for item in found.good.values()] == ["train", "valid", "test"]
    assert "Images in no split are left out (1, the first is JPEGImages/d.jpg)" in found.notices
    assert len(listed("auto", tmp_path / "VOCdevkit").good) == 3


def test_pixels_count_from_one_and_a_part_is_no_object(tmp_path):
    head = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    person = f"<object>{head}<name> person </name><difficult>1</difficult>{BOX}</object>"
    found = listed("auto", devkit(tmp_path, a=xml(CAT, person)))
    assert found.objects("JPEGImages/a.jpg") == [(name, [10, 20, 30, 40.5]) for name in ("cat", "person")]
    assert found.fields["JPEGImages/a.jpg"]["difficult"] == [0, 1]


@pytest.mark.parametrize(("image", "annotation"), [("a.jpg", "a.xml"), ("images/a.png", "annotations/a.XML")])
def test_xml_elsewhere(tmp_path, image, annotation):
    found = listed("auto", write(tmp_path, {image: JPEG, annotation: xml(CAT)}))
    assert (found.objects(image), found.notices) == ([("cat", [10, 20, 30, 40.5])], "")


def test_label_maps_need_no_xml(tmp_path):
    found = listed("auto", write(tmp_path, {"JPEGImages/a.jpg": JPEG, "SegmentationClass/a.png": JPEG}))
    assert list(found.good) == ["JPEGImages/a.jpg"]
    assert found.of(FieldDeclaration)[0].types == {"mask": FieldType.LABEL_MAP}


@pytest.mark.parametrize(
    "text",
    [
        xml(CAT)[:-20],
        xml(CAT.replace(">11<", ">eleven<")),
        xml(CAT.replace("<name>cat</name>", "")),
        xml(CAT.replace(BOX, "")),
        '<!DOCTYPE a [<!ENTITY x "cat">]>' + xml(CAT.replace("cat", "&x;")),
        '<!DOCTYPE a [<!ENTITY x SYSTEM "secret.txt">]>' + xml(CAT.replace("cat", "&x;")),
    ],
)
def test_bad_xml_rejects_its_image_by_file_and_line_and_no_entity_is_expanded(tmp_path, text):
    found = listed("auto", devkit(tmp_path, a=text, b=xml(CAT)))
    assert list(found.good) == ["JPEGImages/b.jpg"]
    assert "Annotations/a.xml" in found.bad["JPEGImages/a.jpg"] and "line" in found.bad["JPEGImages/a.jpg"]


def test_what_lacks_its_other_half_is_named(tmp_path):
    write(
        devkit(tmp_path, a=xml(CAT.replace(">40<", ">400<"))),
        {"Annotations/b.xml": xml(), "JPEGImages/c.jpg": JPEG},
    )
    notices = listed("auto", tmp_path).notices
    assert all(
        name in notices for name in ("line 2 of Annotations/a.xml", "Annotations/b.xml", "JPEGImages/c.jpg")
    )
