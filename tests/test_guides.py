"""Each guide of docs/guides.md, as it is typed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from packline.cli import main
from packline.cli.demo_data import write_all

ROOT = Path(__file__).parents[1]
GUIDES = {text.partition("\n")[0]: text for text in (ROOT / "docs/guides.md").read_text().split("\n## ")[1:]}
# What shows that each has worked.
SAYS = {
    "Classify": "epoch 5",
    "Detect": "step 3",
    "Segment": "torch.Size([4, 192, 256]) tensor([  0,",
    "Merge classes and split anew": "2 classes (circle, polygon)",
    "Cut large pictures into tiles": "Tile [",
    "Cross-validate on balanced batches": "Fold 4 has",
    "Fine-tune a diffusion model": "A drawing",
    "Publish to the Hub": "['circle', 'square', 'triangle']",
    "Pack a list of URLs": "'reason': 'not_found', 'url_count': 1",
    "Keep a growing set packed": "1 added (circle/new.jpg)",
}


@pytest.mark.parametrize("title", GUIDES)
def test_it_works_as_typed(title, server, hugging_face, hosts, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_all(Path("datasets"))
    Path("examples").symlink_to(ROOT / "examples")
    urls = [*(host := hosts()).urls(range(9)), host.url("gone")]
    pq.write_table(
        pa.table({"url": urls, "caption": [f"Picture {at}" for at in range(10)]}), "captions.parquet"
    )
    text = GUIDES[title].replace(
        "pack captions.parquet", "pack captions.parquet --set download.allow_hosts=127.0.0.1"
    )
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, {})
            continue
        for command in re.findall(r"^cat .*?^END$|^[^\n]+", code, re.DOTALL | re.MULTILINE):
            if command.startswith("packline "):
                assert main(shlex.split(command)[1:]) == 0, capfd.readouterr()
            else:
                subprocess.run(
                    re.sub("^python", shlex.quote(sys.executable), command), shell=True, check=True
                )
    said = "".join(capfd.readouterr())
    assert SAYS[title] in said
    if losses := [float(loss) for loss in re.findall(r"epoch \d: loss (.*)", said)]:
        assert losses[-1] < losses[0]
