import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from packline.core.fields_json import Unparsed, decode_fields, encode_fields
from packline.core.schema import Schema

SCHEMA = Schema({"boxes": "boxes", "outline": "polygons"})
COORDINATES = st.integers(0, 10**6).map(lambda hundredths: hundredths / 100) | st.integers(-9, 9999)
OTHERS = st.dictionaries(
    st.text(st.characters(), max_size=3), st.floats() | st.text(st.characters()), max_size=2
)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(OTHERS, st.lists(st.none() | st.lists(st.lists(COORDINATES))), OTHERS)
def test_the_text_is_pythons_own_also_from_unparsed_polygons(before, outlines, after):
    fields = {**before, "outline": outlines, **after}
    unparsed = [Unparsed(json.dumps(one, indent=2)) for one in outlines]
    assert (
        encode_fields(fields, SCHEMA)
        == encode_fields(fields | {"outline": unparsed}, SCHEMA)
        == json.dumps(fields)
    )


@pytest.mark.parametrize("value", [0.1, 2**70, float("inf"), float("nan"), "half \ud83d", [1.0, {"a": None}]])
def test_fields_are_read_as_python_wrote_them(value):
    text = json.dumps({"value": value})
    assert json.dumps(decode_fields(text)) == text
