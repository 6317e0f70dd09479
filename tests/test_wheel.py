import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from packline.cli.demo_data import write_coco
from tests.support.data import lmdb_entries

ROOT = Path(__file__).parents[1]


def test_the_wheel_of_a_zip_installs_one_package_that_works_outside_the_checkout(server, tmp_path):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    for folder in ("packline", "flows", "tasks", "configs", "deployments"):
        shutil.copytree(ROOT / folder, checkout / folder, symlinks=True)
        if folder != "packline":  # as in a zip, where each link becomes a text file
            (checkout / "packline" / folder).unlink()
            (checkout / "packline" / folder).write_text(f"../{folder}")
    for file in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, checkout)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=checkout, check=True, capture_output=True)
    with zipfile.ZipFile(next(checkout.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    shutil.rmtree(checkout)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["packline"]

    write_coco(tmp_path / "data")
    code = f"""
import sys
from packline.cli import main
assert main(["pack", "coco", "--source", "data"]) == 0
ours = [module for name, module in sys.modules.items() if name.startswith("packline")]
assert all(module.__file__.startswith({str(site)!r}) for module in ours)
"""
    env = {**os.environ, "PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert lmdb_entries(tmp_path / "packed/coco/valid")["length"] == b"8"
