import itertools

import numpy as np
from PIL import Image, ImageColor

from packline.core.schema import OBJECT_FIELDS, Schema
from packline.report.colours import ClassColours
from packline.report.filters import measure_spread
from packline.report.overlays import draw_annotations, draw_label_map

COLOURS = ClassColours([(0, "road"), (1, "cat"), (2, "dog")])


def test_classes_have_colours_that_differ():
    colours = ClassColours(enumerate(names := [f"class {number}" for number in range(1000)]))
    rgb = np.array([ImageColor.getrgb(colours[name]) for name in names])
    assert len(np.unique(rgb, axis=0)) == 1000
    for count, least in ((8, 100), (80, 30)):
        assert (
            min(np.linalg.norm(one - other) for one, other in itertools.combinations(rgb[:count], 2)) > least
        )


def test_a_skeleton_joins_the_points_that_are_there_in_its_classs_colour():
    schema = Schema(OBJECT_FIELDS | {"keypoints": "keypoints"}, {"dog": {"edges": [[1, 2], [2, 3]]}})
    fields = {"boxes": [[0, 0, 99, 99]], "classes": ["dog"], "keypoints": [[10, 10, 2, 90, 10, 1, 0, 0, 0]]}
    draw_annotations(photo := Image.new("RGB", (100, 100)), 1, fields, schema, COLOURS, with_boxes=False)
    assert photo.getpixel((50, 10)) == ImageColor.getrgb(COLOURS["dog"])
    assert photo.getpixel((45, 5)) == (0, 0, 0)


def test_every_object_of_a_crowded_picture_is_drawn():
    boxes = [[4 * (at % 100), 4 * (at // 100), 2, 2] for at in range(6000)]
    fields, photo = {"boxes": boxes, "classes": ["cat"] * 6000}, Image.new("RGB", (400, 240))
    draw_annotations(photo, 1, fields, Schema(OBJECT_FIELDS), COLOURS, with_boxes=True)
    assert (np.asarray(photo)[::4, ::4] == ImageColor.getrgb(COLOURS["cat"])).all()


def test_a_label_maps_key_has_what_is_tinted():
    values, photo = np.uint8([[0, 2, 7, 255]]), Image.new("RGB", (4, 1))
    assert draw_label_map(photo, values, COLOURS, 255) == ["road", "dog", "7"]
    assert np.allclose(
        photo.getpixel((1, 0)), np.multiply(ImageColor.getrgb(COLOURS["dog"]), 140 / 255), atol=1
    )
    assert photo.getpixel((3, 0)) == (0, 0, 0)
    assert draw_label_map(photo, values, ClassColours([]), 255) == ["2", "7"]


def test_a_filters_spread_has_both_sides_of_its_threshold():
    spread = measure_spread([(value, value, value >= 100) for value in range(10, 1000, 10)], 100)
    assert (spread.bins["75 to 100"], spread.bins["100 to 150"]) == ([0, 2], [5, 0])
    assert [rank for rank, _ in spread.examples] == [10, 50, 80, 90, 100, 110, 550, 990]
