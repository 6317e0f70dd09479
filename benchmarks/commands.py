"""Run and time whole commands."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.prefect_server import PROGRAMS

SIZE = 256
REPOSITORY = Path(__file__).resolve().parent.parent

Command = Sequence[str | int | Path]


def packline(*arguments: str | int | Path) -> list[str]:
    return [str(word) for word in (PROGRAMS / "packline", *arguments)]


def output_of(command: Command, environment: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=environment, cwd=REPOSITORY, capture_output=True, errors="replace")
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def seconds_of(command: Command, environment: Mapping[str, str] | None = None) -> float:
    start = time.perf_counter()
    output_of(command, environment)
    return time.perf_counter() - start


def importing_from(checkout: Path) -> dict[str, str]:
    """The variables with which Python imports that checkout's packline."""
    return {
        "PYTHONPATH": str(checkout),
        "PYTHONSAFEPATH": "1",  # or the working directory would come first
        "PYTHONDONTWRITEBYTECODE": "",
    }
