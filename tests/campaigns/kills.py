"""Kill packs at random moments, and see that nothing is lost: python -m tests.campaigns.kills"""

import argparse
import itertools
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path

from packline.core.progress import StageTimer
from tests.support.forking import Fork, command, forked, forked_command, shared_server
from tests.support.specimens import FLAGS, Contents, pack_command, read_output, write_photo, write_source

_PHOTOS, _PADDED_TO = 60, 800_000
# By the clock alone, hardly a kill would fall in the few milliseconds of publishing.
_SHARE_OF_KILLS = {"discover": 2, "split": 8, "resize": 50, "verify": 15, "publish": 23, "scan": 2}


def _announcing_stages(pipe: Connection, arguments: list[str]) -> None:
    def begin(listener: StageTimer, stage: str, total: int | None = None) -> None:
        pipe.send((stage.split()[0], time.monotonic()))

    StageTimer.begin = begin  # type: ignore[method-assign,assignment]
    ok = command(arguments)["ok"]
    pipe.send(("done" if ok else "failed", time.monotonic()))


def _timed(arguments: list[str]) -> Counter[str]:
    """Run undisturbed, and return the seconds that each stage took."""
    marks = list(Fork(_announcing_stages, arguments).messages())
    if not marks or marks[-1][0] != "done":
        raise SystemExit(f"An undisturbed run failed: packline {' '.join(arguments)}")
    seconds: Counter[str] = Counter()
    for (stage, start), (_, end) in itertools.pairwise(marks):
        seconds[stage] += end - start
    return seconds


def _killed(arguments: list[str], stage: str, delay: float) -> str | None:
    """Kill the run so long after it begins the stage. Returns the stage that it died in, if it did."""
    run = Fork(_announcing_stages, arguments)
    timer, reached = threading.Timer(delay, run.process.kill), None
    for reached, _ in run.messages():
        if reached == stage and timer.ident is None:
            timer.start()
    timer.cancel()
    return reached if run.process.exitcode == -signal.SIGKILL and reached != "done" else None


class Scenario:
    """A first pack or a repack in one format, with what an undisturbed fresh pack gives."""

    def __init__(self, folder: Path, form: str, is_repack: bool) -> None:
        self.name = f"{form} {'repack' if is_repack else 'first pack'}"
        self._output, self._start = folder / "out", folder / "start"
        source = write_source(folder / "source", _PHOTOS, _PADDED_TO, form)
        self._command = pack_command(source, self._output, form, "--valid", "0.3", "--workers", "2")
        self._old: dict[str, Contents] = {}
        if is_repack:
            _timed(self._command)
            self._old = read_output(self._output)
            self._output.rename(self._start)
            for number in range(0, _PHOTOS, 6):
                (source / f"{number:04}.jpg").unlink()
                (source / f"{number:04}.txt").unlink()
                write_photo(source / f"{number + 1:04}.jpg", 1000 + number, _PADDED_TO, form)
                write_photo(source / f"{number + 3:04}-new.jpg", 2000 + number, _PADDED_TO, form)
        self._seconds = _timed(self._command)
        self._new = read_output(self._output)

    def kill(self, dice: random.Random) -> str:
        """Start from the beginning and kill a run. Returns the stage that it died in."""
        (stage,) = dice.choices(list(_SHARE_OF_KILLS), list(_SHARE_OF_KILLS.values()))
        delay = dice.random() * self._seconds[stage]
        for _ in range(20):
            shutil.rmtree(self._output)
            if self._start.exists():
                shutil.copytree(self._start, self._output)
            if died_in := _killed(self._command, stage, delay):
                return died_in
            # This run was quicker than the timed one, and ended first.
            stage, delay = "resize", dice.random() * min(delay, self._seconds["resize"])
        raise SystemExit(f"No run lasted until its kill: {self.name}")

    def fault(self) -> str | None:
        """What is wrong after a kill, or after running the same command again."""
        found = forked(read_output, self._output)
        if found is None:
            return "reading the stores crashed"
        for name in found.keys() | self._new.keys():
            if found.get(name) not in (self._old.get(name), self._new.get(name, {})):
                return f"{name} is neither the old store nor the new one"
        report = forked_command(*self._command)
        if not report["ok"]:
            return f"the next run failed: {report['error']}"
        if forked(read_output, self._output) != self._new:
            return "the next run gave other records than an undisturbed pack"
        if any(self._output.glob(".work/stages/*")):
            return "the next run left a stage behind"
        return None


def campaign(folder: Path, runs: int, seed: int) -> tuple[Counter[str], list[str]]:
    """The kills in each stage, and the faults."""
    dice, scenarios = random.Random(seed), {}
    stages: Counter[str] = Counter()
    faults = []
    kinds = itertools.cycle(itertools.product(FLAGS, (True, False)))
    for number, kind in enumerate(itertools.islice(kinds, runs)):
        if kind not in scenarios:
            scenarios[kind] = Scenario(folder / str(number), *kind)
        stages[stage := scenarios[kind].kill(dice)] += 1
        fault = scenarios[kind].fault()
        line = f"{number + 1}: {scenarios[kind].name}, killed in {stage}: {fault or 'whole'}"
        faults += [line] if fault else []
        print(line, flush=True)
    return stages, faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, shared_server():
        stages, faults = campaign(Path(folder), options.runs, options.seed)
    spread = ", ".join(f"{stages[stage]} in {stage}" for stage in _SHARE_OF_KILLS)
    print(f"{stages.total()} kills ({spread}), {len(faults)} faults", *faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
