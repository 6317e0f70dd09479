"""Each annotation type, through a resize, an orientation and both augmenters. The pixels say what is right."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from torchvision.transforms import v2

import packline
from packline.annotations import load_type
from packline.annotations.base import View
from packline.annotations.objects import add_mask_array
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import BOX_FIELDS, FRAME, Schema
from packline.dataset.reader import as_callable
from packline.imaging.annotations import transform_annotations
from packline.imaging.render import render
from packline.imaging.stored import decode_stored
from packline.torch import collate
from tests.support.commands import succeeds
from tests.support.scenes import BOX, OUTLINE, box_of, red, scene
from tests.support.sources import json_lines, write

# The foot of the L, and a line along the middle of its stem and foot.
FOOT, SPINE = [46, 38, 18, 12], [[40, 12, 40, 44, 62, 44]]
SCHEMA = Schema(
    BOX_FIELDS | {"head_boxes": "boxes", "polygons": "polygons", "lines": "lines", "masks": "masks"}
)
FIELDS = {
    "boxes": [BOX],
    "labels": [0],
    "classes": ["ell"],
    "head_boxes": [FOOT],
    "polygons": [OUTLINE],
    "lines": [SPINE],
}


def resized(fields=FIELDS, schema=SCHEMA, orientation=1, **options):
    options = PixelSettings(codec="png", **options)
    made = render(scene(orientation), options)
    given = fields | {FRAME: [120, 80, False]}
    (moved,) = transform_annotations(given, schema, (made.width, made.height), made.orientation, options)
    return add_mask_array(moved | {"image": decode_stored(made.values[0])}, schema)


def assert_all_lie_on_the_shape(record):
    image = np.asarray(record["image"])
    seen = red(image if image.shape[-1] == 3 else image.transpose(1, 2, 0))
    assert np.allclose(record["boxes"], [box_of(seen)], atol=1.5)
    (polygons,), (lines,), ((x, y, width, height),) = (
        record[name] for name in ("polygons", "lines", "head_boxes")
    )
    drawn = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, *seen.shape))) > 0
    for mask in (drawn, np.asarray(record["masks"][0]) > 0):
        assert (mask & seen).sum() / (mask | seen).sum() > 0.85
    assert seen[round(y + height / 2), round(x + width / 2)]
    assert all(seen[int(y), int(x)] for line in lines for x, y in np.reshape(line, (-1, 2)))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["cover", "pad", "stretch"])
def test_a_resize_and_an_orientation_move_every_field(mode, orientation):
    record = resized(orientation=orientation, mode=mode, sizes=(160,))
    assert_all_lie_on_the_shape(record)
    assert len(record["polygons"][0][0]) == len(OUTLINE[0])


@pytest.mark.parametrize(
    "transform",
    [
        [{"HorizontalFlip": {"p": 1}}],
        [{"Transpose": {"p": 1}}, {"Resize": {"height": 200, "width": 100}}],
        [{"Affine": {"rotate": [30, 30], "p": 1}}],
        [v2.RandomHorizontalFlip(1), v2.Resize((160, 160))],
        [v2.RandomRotation((30, 30))],
    ],
)
def test_an_augmenter_moves_every_field(transform):
    assert_all_lie_on_the_shape(as_callable(transform, SCHEMA, None)(resized()))


def test_a_flip_gives_the_second_boxes_their_exact_place():
    assert as_callable([{"HorizontalFlip": {"p": 1}}], SCHEMA, None)(resized())["head_boxes"] == [
        [56, 38, 18, 12]
    ]


def test_a_crop_fits_the_box_to_what_is_left_and_drops_an_object_that_only_its_box_reaches():
    def cropped(left, top, right, bottom):
        crop = {"x_min": left, "y_min": top, "x_max": right, "y_max": bottom}
        return as_callable([{"Crop": crop}], SCHEMA, None)(resized())

    stem = cropped(30, 0, 120, 30)
    assert (stem["boxes"], stem["lines"], stem["head_boxes"]) == (
        [[4, 10, 12, 20]],
        [[[10, 12, 10, 30]]],
        [None],
    )
    empty = cropped(50, 0, 120, 30)
    assert (empty["boxes"], empty["classes"], empty["polygons"], empty["masks"].shape) == (
        [],
        [],
        [],
        (0, 30, 70),
    )


def test_a_level_line_is_an_object_though_its_box_has_no_height():
    fields = {"boxes": [[10, 20, 100, 0]], "labels": [0], "classes": ["lane"], "lines": [[[10, 20, 110, 20]]]}
    record = resized(fields, mode="cover", sizes=(80,))
    assert (record["boxes"], record["lines"]) == ([[0, 20, 80, 0]], [[[0, 20, 80, 20]]])
    flipped = as_callable([{"VerticalFlip": {"p": 1}}], SCHEMA, None)(record)
    assert flipped["lines"] == [[[0, 60, 80, 60]]]


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.integers(2, 40), min_size=5, max_size=12), st.integers(-30, 70), st.integers(-30, 70))
def test_a_cut_polygon_covers_what_the_whole_one_covers_in_the_picture(radii, x, y):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    points = np.stack([x + radii * np.cos(angles), y + radii * np.sin(angles)], 1)
    cut = load_type("polygons").from_points(
        [points.ravel()], points, View((40, 40), (0, 0, 40, 40), (40, 40))
    )

    def drawn(polygons):
        large = [(np.array(one) * 4 + 400).tolist() for one in polygons]
        return coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(large, 900, 900)))[400:560, 400:560]

    whole = drawn([points.ravel()])
    assert (drawn(cut) != whole).sum() <= 40 if cut else whole.sum() <= 4
    assert all(0 <= value <= 40 for one in cut for value in one)
    vertices = [vertex for one in cut for vertex in np.reshape(one, (-1, 2)).tolist()]
    assert all(cv2.pointPolygonTest(np.float32(points), vertex, True) > -0.02 for vertex in vertices)


def test_a_batch_has_each_path_as_a_tensor_of_points():
    batch = collate([resized()])
    assert [[path.shape for path in one] for one in batch["polygons"][0]] == [[(6, 2)]]
    assert batch["lines"][0][0][0].tolist() == [[40, 12], [40, 44], [62, 44]]


@pytest.mark.parametrize("form", ["lmdb", "parquet", "webdataset", "tfrecord"])
def test_a_table_gives_them_and_they_stay_vertices_through_a_conversion(server, tmp_path, form):
    row = {"file_name": "a.png", **FIELDS, "ignore_boxes": [[0, 0, 10, 10], [100, 60, 20, 20]]}
    source = write(tmp_path / "in", {"a.png": scene(), "metadata.jsonl": json_lines(row)})
    succeeds("pack", source, "-o", tmp_path / "a", "--format", form, "--set", "source.box_format=xywh")
    succeeds("pack", tmp_path / "a", "-o", tmp_path / "b", "--size", "240x160", "--codec", "png")
    (record,) = data = packline.open(tmp_path / "b")
    assert_all_lie_on_the_shape(record)
    assert record["polygons"] == [[[2 * value for value in OUTLINE[0]]]]
    assert (data.schema["ignore_boxes"], record["ignore_boxes"]) == (
        "regions",
        [[0, 0, 20, 20], [200, 120, 40, 40]],
    )


def test_yolo_and_coco_write_a_polygon_as_its_vertices(server, tmp_path):
    row = {"file_name": "a.png", "boxes": [BOX], "polygons": [OUTLINE]}
    source = write(tmp_path / "in", {"a.png": scene(), "metadata.jsonl": json_lines(row)})
    for form in ("yolo", "coco"):
        succeeds("pack", source, "-o", tmp_path / form, "--format", form, "--set", "source.box_format=xywh")
    numbers = np.array((tmp_path / "yolo/labels/train/a.txt").read_text().split()[1:], float)
    assert np.allclose(numbers * ([120, 80] * 6), OUTLINE[0], atol=0.001)
    (annotation,) = json.loads((tmp_path / "coco/annotations/instances_train.json").read_text())[
        "annotations"
    ]
    assert (annotation["segmentation"], annotation["area"]) == (OUTLINE, 696)
