import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from packline.annotations import load_type
from packline.annotations.base import AnnotationType, View

POINTS = st.tuples(*[st.integers(-500, 10_500).map(lambda hundredths: hundredths / 100)] * 2)
PATHS = st.lists(POINTS, min_size=2, max_size=6).map(
    lambda points: [value for point in points for value in point]
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.none() | st.lists(PATHS, max_size=2), max_size=4), st.sampled_from([0.4, -0.4]))
def test_polygons_move_together_as_they_do_one_by_one(entries, scale):
    kind, matrix = load_type("polygons"), np.array([[scale, 0, 40 * (scale < 0)], [0, 0.3, 5], [0, 0, 1]])
    views = [View((40, 40), (0, 5, 40, 35), (100, 100))] * len(entries)
    assert kind.transform_all(entries, matrix, views) == AnnotationType.transform_all(
        kind, entries, matrix, views
    )
