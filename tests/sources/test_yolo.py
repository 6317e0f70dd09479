import pytest

from packline.core.errors import PacklineError
from tests.support.sources import JPEG, listed, write, write_zip

ROW, BOX = "1 0.5 0.25 0.2 0.1\n", [0.4, 0.2, 0.2, 0.1]
FILES = {
    "images/train/a.jpg": JPEG,
    "images/train/empty.jpg": JPEG,
    "images/val/b.jpg": JPEG,
    "labels/train/a.txt": ROW,
    "labels/val/b.txt": ROW,
}
YAML = "train: images/train\nval: images/val\nnames: [cat, dog]\n"


@pytest.mark.parametrize(
    "more",
    [
        {"data.yaml": YAML},
        {"data.yaml": YAML.replace("\n", "\r")},
        {
            "pets.yml": "path: ../gone\ntrain: [images/train]\nval: ./images/val/\nnames:\n  0: cat\n  1: dog\n"
        },
        {
            "data.yaml": "\ufeff" + YAML.replace("\n", "\r\n"),
            "labels/train/a.txt": "\ufeff\r\n1.0\t.5 .25 .2 .1 \r\n",
        },
        {
            "data.yaml": "train: train.txt\nval: val.txt\nnames: [cat, dog]",
            "train.txt": "./images/train/a.jpg\n/home/someone/images/train/empty.jpg",
            "val.txt": "images\\val\\b.jpg\n",
        },
        {"classes.txt": "cat\ndog\n"},
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_every_way_to_describe_a_dataset(tmp_path, more, zipped):
    found = listed(
        "auto", write_zip(tmp_path / "in.zip", FILES | more) if zipped else write(tmp_path, FILES | more)
    )
    assert {id: (item.split, found.objects(id)) for id, item in found.good.items()} == {
        "images/train/a.jpg": ("train", [("dog", BOX)]),
        "images/train/empty.jpg": ("train", []),
        "images/val/b.jpg": ("valid", [("dog", BOX)]),
    }
    assert found.notices == ""


def test_roboflows_paths_lead_one_folder_up(tmp_path):
    files = {"valid/images/b.jpg": JPEG, "valid/labels/b.txt": ROW, "train/images/a.jpg": JPEG}
    yaml = "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['cat', 'dog']"
    found = listed("auto", write(tmp_path, files | {"data.yaml": yaml}))
    assert (found.objects("valid/images/b.jpg"), found.good["valid/images/b.jpg"].split) == (
        [("dog", BOX)],
        "valid",
    )


def test_polygons_and_points(tmp_path):
    polygon = {"data.yaml": YAML, "labels/train/a.txt": "0 0.1 0.1 0.5 0.1 0.5 0.3"}
    found = listed("auto", write(tmp_path / "a", FILES | polygon))
    assert found.objects("images/train/a.jpg") == [("cat", [0.1, 0.1, 0.4, 0.2])]
    assert found.fields["images/train/a.jpg"]["polygons"] == [[[0.1, 0.1, 0.5, 0.1, 0.5, 0.3]]]

    points = {"data.yaml": YAML + "kpt_shape: [2, 2]", "labels/train/a.txt": "0 .5 .5 .2 .2 .45 .55 0 0"}
    found = listed("auto", write(tmp_path / "b", FILES | points))
    assert found.fields["images/train/a.jpg"]["keypoints"] == [[0.45, 0.55, 2, 0, 0, 0]]
    assert "kpt_shape" in found.bad["images/val/b.jpg"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 .5 .5 .1 .1", "class 2"),
        ("cat .5 .5 .1 .1", "not all numbers"),
        ("0 0,5 0,5 0,1 0,1", "points for decimals"),
        ("0 320 200 40 40", "shares"),
        ("0 nan .5 .1 .1", "outside"),
        ("0 .5 .5 -.1 .1", "negative"),
        ("0 .5 .5 .1", "4 numbers"),
    ],
)
def test_a_bad_row_rejects_its_image_by_file_and_line(tmp_path, row, cause):
    found = listed("auto", write(tmp_path, FILES | {"data.yaml": YAML, "labels/train/a.txt": ROW + row}))
    assert "line 2 of labels/train/a.txt" in found.bad["images/train/a.jpg"]
    assert cause in found.bad["images/train/a.jpg"] and len(found.good) == 2


def test_doubtful_boxes_and_lone_labels_are_named(tmp_path):
    more = {"labels/train/a.txt": "0 .95 .5 .3 .1\n0 .5 .5 0 .1", "labels/val/gone.txt": ROW}
    notices = listed("auto", write(tmp_path, FILES | more)).notices
    for named in (
        "line 1 of labels/train/a.txt",
        "line 2 of labels/train/a.txt",
        "labels/val/gone.txt",
        "source.classes",
    ):
        assert named in notices


def test_a_yamls_code_never_runs(tmp_path):
    ran = tmp_path / "ran"
    download = f"download: |\n  open('{ran}', 'w')\n"
    assert len(listed("auto", write(tmp_path / "a", FILES | {"data.yaml": YAML + download})).good) == 3
    tagged = f"train: !!python/object/apply:builtins.open ['{ran}', w]\nnames: [cat]"
    with pytest.raises(PacklineError, match=r"data\.yaml"):
        listed("auto", write(tmp_path / "b", FILES | {"data.yaml": tagged}))
    assert not ran.exists()
