import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from PIL import Image

from packline.cli import main
from packline.core.recipe.loading import load_recipe
from packline.pipeline.resolve import resolve
from packline.storage.disk import measure_disk_usage
from tests.support.commands import refused, succeeds
from tests.support.data import write_photos
from tests.support.scenes import write_coco

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_init_writes_a_recipe_whose_dry_run_foretells_the_pack(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(("cat", "dog")):
        write_photos(tmp_path / "my: #photos" / name, range(15 * number, 15 * number + 15), size=(400, 300))
    (tmp_path / "my: #photos/cat/bad.jpg").touch()
    assert main(["init", "my: #photos"]) == 0
    assert "Read as folder: 31 train; 2 classes (cat, dog)" in capsys.readouterr().err
    recipe = yaml.safe_load(Path("recipe.yaml").read_text())
    assert (recipe["split"]["valid"], recipe["resize"]["size"]) == (0.1, 256)
    assert main(["init", "my: #photos"]) == 2

    foretold = succeeds("pack", "recipe.yaml", "--dry-run")
    assert sorted(os.listdir()) == ["my: #photos", "recipe.yaml"]
    report = succeeds("pack", "recipe.yaml")
    assert foretold["found"] == report["found"]
    assert foretold["estimate"]["rejects"] == report["rejected_total"] == 1
    assert foretold["splits"]["valid"]["records"] == report["splits"]["valid"]["records"]
    size = sum(measure_disk_usage(Path(report["output"], split)) for split in report["splits"])
    assert foretold["estimate"]["bytes"] == pytest.approx(size, rel=0.3)
    assert "did you mean 'Blur'" in refused("pack", "recipe.yaml", "--dry-run", "--set", "augment=[Blurr]")


def test_what_init_leaves_commented_out_works_too(tmp_path):
    source, path = write_coco(tmp_path / "coco", {"train": [1]}), tmp_path / "coco.yaml"
    assert main(["init", str(source), "-o", str(path)]) == 0
    lines = path.read_text().splitlines()[2:]
    path.write_text("\n".join(line.replace("# ", "", line.lstrip().startswith("#")) for line in lines))
    recipe = resolve(load_recipe(str(path), {}))
    assert (recipe.augment.copies, recipe.split.test) == (2, 0.1)


@pytest.mark.parametrize(
    ("typed", "offered"), [("packline ver", "verify"), ("packline pack --dry", "--dry-run")]
)
def test_bash_completes(capsys, typed, offered):
    assert main(["completion", "bash"]) == 0
    press_tab = f"""COMP_LINE='{typed}'; COMP_POINT={len(typed)}; COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}
        $(complete -p packline | sed 's/.*-F //; s/ .*//'); echo "${{COMPREPLY[@]}}" """
    script = f"{capsys.readouterr().out}\n{press_tab}"
    assert subprocess.check_output(["bash"], input=script, text=True).split() == [offered]


def test_the_zsh_script_uses_the_function_that_it_defines(capsys):
    assert main(["completion", "zsh"]) == 0
    script = capsys.readouterr().out
    (function,) = re.findall(r"^compdef (\w+) packline$", script, re.MULTILINE)
    assert f"\n{function}() {{\n" in script and f'then {function} "$@"' in script


def test_the_keras_example_learns(server, tmp_path):
    for colour in ("red", "blue"):
        (folder := tmp_path / "photos" / colour).mkdir(parents=True)
        for number in range(12):
            Image.new("RGB", (40 + number, 40), colour).save(folder / f"{number}.jpg")
    succeeds("pack", tmp_path / "photos", "-o", tmp_path / "out", "--format", "tfrecord")
    printed = subprocess.check_output(
        [sys.executable, EXAMPLES / "train_keras.py", tmp_path / "out"], text=True
    )
    losses = [float(line.split()[-1]) for line in printed.splitlines()]
    assert len(losses) == 5
    assert losses[-1] < losses[0]
