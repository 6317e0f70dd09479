"""The source and the format of docs/architecture.md, added to a copy of the package just as it says."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.data import photo

ROOT = Path(__file__).parents[1]
_STEPS = re.compile(r"as\n`(\S+)`.*?```python\n(.*?)```\n\nAdd `(.*?)` to `(\w+)` in `(.*?)`", re.DOTALL)


def test_a_toy_source_packs_into_a_toy_format_and_is_repaired(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    shutil.copytree(ROOT / "packline", tmp_path / "packline")
    steps = _STEPS.findall((ROOT / "docs/architecture.md").read_text().partition("## Adding a source")[2])
    assert len(steps) == 2
    for module, code, line, table, package in steps:
        (tmp_path / module).write_text(code)
        text = (tmp_path / package).read_text()
        (tmp_path / package).write_text(text.replace(f"\n{table} = {{", f"\n{table} = {{{line}"))
    (tmp_path / "pets.hex").write_text(f"dog {photo(0).hex()}\ncat {photo(1).hex()}\n")

    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert (
        python("-m", "packline", "pack", "pets.hex", "-o", "out", "--format", "counted", "--json")["kind"]
        == "hex"
    )
    (tmp_path / "out/train/1.png").unlink()
    assert python("-m", "packline", "repair", "out", "--json")["processed"] == 1
    assert python("-c", "import packline; print([one['label'] for one in packline.open('out')])") == [1, 0]


def test_workers_start_without_prefect():
    code = "import sys, packline.pipeline.resize.worker, packline.imaging.render; sys.exit('prefect' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
