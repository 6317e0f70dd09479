"""A program that was written against a release keeps working, and so does a deployment that it registered."""

import json
import re
from pathlib import Path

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
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    # A default may change, if the changelog has the key that gives the old result.
    explained = tuple(f"/recipe keys/{key} lacks default" for key in re.findall(r"`([a-z_.]+): ", changelog))
    assert [
        one for one in surface.broken(old, surface.describe(tmp_path)) if not one.startswith(explained)
    ] == []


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
