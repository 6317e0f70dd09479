"""A program that was written against a release keeps working, and so does a deployment that it registered."""

import json

import pytest

from tests.promises import surface
from tests.promises.outputs import RELEASES

each_release = pytest.mark.parametrize(
    "offered",
    [pytest.param(json.loads(path.read_text()), id=path.stem) for path in sorted(RELEASES.glob("*.json"))],
)


@each_release
def test_names_flags_and_keys_are_all_still_there(server, tmp_path, offered):
    old = {part: facts for part, facts in offered.items() if part != "deployments"}
    assert list(surface.broken(old, surface.describe(tmp_path))) == []


@pytest.mark.parametrize(
    ("changed", "is_broken"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, False),
        (lambda a=0, b=1: 0, False),
        (lambda a: 0, True),
        (lambda a, b=2: 0, True),
        (lambda a, c=2, b=1: 0, True),
        (lambda a, *, b=1: 0, True),
        (lambda a, /, b=1: 0, True),
        (lambda a, b=1, *, c: 0, True),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(changed, is_broken):
    assert any(surface.broken(surface.signature(lambda a, b=1: 0), surface.signature(changed))) == is_broken
