import ast
import re
from pathlib import Path

import pytest

from packline import launch
from packline.flows.advice import RECIPE_KEYS, reword_for_form
from packline.flows.pasted_paths import trim_pasted_paths
from tests.support.commands import cli

PACK = {"recipe": "coco", "source": "/in", "output": "/out", "overrides": {}, "overwrite": False}


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("x: use --overwrite, or not.", "x: use the parameter overwrite, or not."),
        ("or raise --max-rejects. Nothing was", "or raise run.max_rejects in overrides. Nothing was"),
        ("give its path with --source. There", "give its path with the parameter source. There"),
        ("give `--size`.", "give resize.size in overrides."),
        (
            "with --format tfrecord and no size.",
            "with output.format set to tfrecord in overrides and no size.",
        ),
        ("choose it with --splits.", "choose it with split.only in overrides."),
        ("try --set image.range=auto.", "try image.range set to auto in overrides."),
        (
            "fewer --workers, and run the same command again.",
            "fewer run.workers in overrides, and retry this run.",
        ),
        ("failed. Run the same command again: finished", "failed. Retry this run: finished"),
        ("x: `packline repair` restores it.", "x: the check flow with repair on restores it."),
    ],
)
def test_advice_names_what_the_form_has(message, reworded):
    assert reword_for_form(message, PACK, {}) == reworded


def messages_in(file):
    """With a sample for each value that is filled in."""
    tree = ast.parse(file.read_text())
    skipped = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            text = "".join(one.value if isinstance(one, ast.Constant) else "1" for one in node.values)
            yield text.replace("--set 1", "--set 'a.b=[1, 2]'")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node.value


def test_no_message_that_a_flow_can_give_keeps_a_flag():
    root = Path(launch.__file__).parent
    layers = [
        "flows",
        "tasks",
        "pipeline",
        "sources",
        "dataset",
        "formats",
        "workers",
        "imaging",
        "storage",
        "core",
    ]
    not_in_a_flow = {"inspect_page.py", "propose_recipe.py", "advice.py"}
    files = [
        file for name in layers for file in (root / name).rglob("*.py") if file.name not in not_in_a_flow
    ]
    flag = re.compile(r"[ `(]--[a-z]")
    with_flags = [message for file in files for message in messages_in(file) if flag.search(message)]
    assert with_flags and not [one for one in with_flags if flag.search(reword_for_form(one, PACK, {}))]


def test_a_form_without_overrides_is_not_sent_to_them():
    assert (
        reword_for_form("use fewer --workers.", {"output": "/o"}, {})
        == "use fewer run.workers in the recipe."
    )


@pytest.mark.parametrize(
    "name",
    [
        "/data/--overwrite",
        "a--size",
        "--size.jpg",
        "--sizes",
        "cat --size 8.png",
        "my --overwrite copy/1",
        "run the same command again.jpg",
        "/given/use --overwrite",
        "found --size, too",
    ],
)
def test_a_users_name_stays_as_it_is(name):
    parameters, report = (
        PACK | {"source": "/given/use --overwrite"},
        {"rejected": [{"source": "found --size, too"}]},
    )
    reworded = reword_for_form(f"See {name}: use --overwrite.", parameters, report)
    assert reworded == f"See {name}: use the parameter overwrite."


def test_each_flag_stands_for_the_key_that_the_command_gives_it(monkeypatch):
    given = {}
    monkeypatch.setattr(
        launch, "launch_pack", lambda *call: given.update(call[3]) or {"ok": False, "error": "Not run."}
    )
    cli(
        "pack",
        "photos",
        *(f"--{flag}={flag}" for flag in RECIPE_KEYS if flag not in ("exact", "shuffle")),
        "--exact",
        "--shuffle",
    )
    assert given == {key: flag in ("exact", "shuffle") or flag for flag, key in RECIPE_KEYS.items()}


def test_a_path_is_trimmed_unless_something_has_that_very_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HERE", str(tmp_path))
    (tmp_path / "odd ").mkdir()
    overrides = {"output.path": "\tout\r\n", "output.prefix": " a "}
    given = {"recipe": " coco\n", "source": "${HERE}/odd ", "output": None, "overrides": overrides}
    assert trim_pasted_paths(given) == given | {
        "recipe": "coco",
        "overrides": {"output.path": "out", "output.prefix": " a "},
    }
