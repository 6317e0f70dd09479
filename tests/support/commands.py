"""Run the `packline` command: in this process, which is quick, or as a process of its own."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass

from packline.cli import main


@dataclass
class Outcome:
    status: int
    report: dict
    said: str


def cli(*arguments):
    """Run a command with --json."""
    out, said = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(said):
        status = main([*map(str, arguments), "--json"])
    return Outcome(status, json.loads(out.getvalue()), said.getvalue())


def succeeds(*arguments):
    outcome = cli(*arguments)
    assert outcome.status == 0, outcome.said
    return outcome.report


def refused(*arguments, status=2):
    """The one sentence that a command fails with."""
    outcome = cli(*arguments)
    assert outcome.status == status, outcome.said
    assert "Traceback" not in outcome.said
    assert outcome.report["ok"] is False
    return outcome.report["error"]


def start(*arguments, **popen_options):
    command = [sys.executable, "-m", "packline", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen_options
    )
