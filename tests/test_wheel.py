"""A wheel of packline, and the example plug-in beside it, both installed with pip."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from packline.cli.demo_data import write_coco
from tests.support.data import lmdb_entries, photo

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    checkout, site = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("site")
    for folder in ("packline", "flows", "tasks", "configs", "deployments", "examples/plugin"):
        shutil.copytree(ROOT / folder, checkout / folder, symlinks=True)
        if (link := checkout / "packline" / folder).is_symlink():  # in a zip, each link is a text file
            link.unlink()
            link.write_text(f"../{folder}")
    for file in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, checkout)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, checkout, checkout / "examples/plugin"], check=True)
    shutil.rmtree(checkout)
    return site


@pytest.fixture
def python(server, site, tmp_path):
    def run(*arguments, status=0):
        env = {**os.environ, "PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout or "null")

    return run


def test_the_wheel_installs_one_package_that_works_outside_the_checkout(python, site, tmp_path):
    assert {path.name for path in site.glob("packline/*/templates/*")} >= {
        "report.html",
        "viewer.js",
        "viewer.css",
    }
    packages = sorted(path.name for path in site.iterdir() if path.suffix != ".dist-info")
    assert packages == ["bin", "packline", "packline_example"]
    write_coco(tmp_path / "data")
    code = f"""
import sys
from packline.cli import main
assert main(["pack", "coco", "--source", "data"]) == 0
ours = [module for name, module in sys.modules.items() if name.startswith("packline")]
assert all(module.__file__.startswith({str(site)!r}) for module in ours)
"""
    python("-c", code)
    assert lmdb_entries(tmp_path / "packed/coco/valid")["length"] == b"8"


def test_the_plugins_source_packs_with_no_recipe_into_its_format_and_is_repaired(python, tmp_path):
    (tmp_path / "pets.hex").write_text(f"dog {photo(0).hex()}\ncat {photo(1).hex()}\n")
    report = python("-m", "packline", "pack", "pets.hex", "-o", "out", "--format", "counted", "--json")
    assert (report["kind"], report["processed"]) == ("hex", 2)
    (tmp_path / "out/train/1.png").unlink()
    assert python("-m", "packline", "repair", "out", "--json")["processed"] == 1
    assert python("-c", "import packline; print([one['label'] for one in packline.open('out')])") == [1, 0]


def test_the_plugins_option_is_a_recipe_key(python, tmp_path):
    (tmp_path / "pets.hex").write_text(f"big dog;{photo(0).hex()}\n")
    command = ("-m", "packline", "pack", "pets.hex", "--dry-run", "--json", "--set")
    assert python(*command, "source.separator=;")["reading"]["classes"] == ["big dog"]
    assert "did you mean 'source.separator'" in python(*command, "source.seperator=;", status=2)["error"]
