import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_workers_start_without_prefect():
    code = "import sys, packline.pipeline.resize.worker, packline.imaging.render; sys.exit('prefect' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
