"""Damage stores at random, and see that verify finds it and repair undoes it: python -m tests.campaigns.damage"""

import argparse
import itertools
import random
import re
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import packline
from tests.campaigns.harms import Harm, cut_file, harm_index, harms_for, inflict
from tests.support.forking import forked, forked_command, shared_server
from tests.support.specimens import (
    FLAGS,
    SHARD_RECORDS,
    SHARD_SUFFIXES,
    UNREADABLE,
    Contents,
    digest,
    files_of,
    is_lmdb,
    pack_command,
    read_store,
    stores_in,
    write_source,
)

_PHOTOS = 24
_IMAGE_KEY = re.compile(r"data\.mdb/[0-9]+-[0-9]+|\./[0-9]+|.*\.(jpg|png)|labels/.*|image\.lmdb/data.*")
# These have containers of their own, and so get a larger share.
_ROUND = [*FLAGS, "tfrecord", "folder", "webdataset"]


def _read_with_packline(output: Path) -> list[Any] | None:
    warnings.simplefilter("ignore")
    try:
        return [{**record, "image": digest(record["image"].tobytes())} for record in packline.open(output)]
    except packline.PacklineError as error:
        return [str(error)]


class Specimen:
    """A whole output of one format, with what its readers get."""

    def __init__(self, folder: Path, form: str) -> None:
        self._whole, self.output = folder / "whole", folder / "out"
        source = write_source(folder / "source", _PHOTOS, form=form)
        if not (report := forked_command(*pack_command(source, self.output, form)))["ok"]:
            raise SystemExit(report["error"])
        (self._store,) = stores_in(self.output)
        self._contents, self._records = self._readings()
        self.output.rename(self._whole)

    def _readings(self) -> tuple[Contents, list[Any] | None]:
        contents = forked(read_store, self._store)
        return {UNREADABLE: "yes"} if contents is None else contents, forked(_read_with_packline, self.output)

    def suffer(self, harm: Harm, dice: random.Random) -> tuple[str, str | None]:
        """Harm a copy. Returns what became of it, and the fault if there was one."""
        shutil.rmtree(self.output, ignore_errors=True)
        shutil.copytree(self._whole, self.output)
        inflict(harm, self._store, dice)
        contents, records = self._readings()
        changed = {key for key, _ in contents.items() ^ self._contents.items()}
        is_visible = bool(changed) or records != self._records

        found = forked_command("verify", self.output)
        if found["status"] not in (0, 1):
            return "failed", f"verify ended with {found['error']}"
        if found["ok"]:
            return "harmless", "verify found nothing" if is_visible else None
        outcome = "found" if is_visible else "found unseen by readers"
        is_legible = not any(key.endswith(UNREADABLE) for key in changed)
        if is_legible and (unnamed := [key for key in changed if not _names(found, key)]):
            return outcome, f"verify did not name {unnamed[0]}"

        repaired = forked_command("repair", self.output)
        if not repaired["ok"]:
            return outcome, f"repair failed: {repaired['error']}"
        if self._readings() != (self._contents, self._records):
            return outcome, "repair did not restore the values"
        most = sum(map(_images_in, changed & self._contents.keys()))
        # packline opens no LMDB that is cut, though it may have lost only unused pages.
        is_opened = is_legible and not (harm is cut_file and any(map(is_lmdb, files_of(self._store))))
        if is_opened and harm is not harm_index and repaired["processed"] > most:
            return outcome, f"repair decoded {repaired['processed']} images where {most} would do"
        return outcome, None


def _names(report: dict[str, Any], key: str) -> bool:
    """Whether the report lists the key, or a record of it where it is a shard."""
    wanted = re.sub(r"^(imgs/)?(data\.mdb|\.)/|data\.mdb/", "", key)
    listed = (name for split in report["splits"].values() for name in split["missing"] + split["damaged"])
    return any(re.sub(r"(\.tfr|\.tar|\.parquet):.*", r"\1", name) == wanted for name in listed)


def _images_in(key: str) -> int:
    return SHARD_RECORDS if key.endswith(SHARD_SUFFIXES) else bool(_IMAGE_KEY.fullmatch(key))


def campaign(folder: Path, damages: int, seed: int) -> tuple[Counter[str], list[str]]:
    """How often each outcome came about, and the faults."""
    specimens, faults = {}, []
    outcomes: Counter[str] = Counter()
    for number, form in enumerate(itertools.islice(itertools.cycle(_ROUND), damages), 1):
        if form not in specimens:
            specimens[form] = Specimen(folder / form, form)
        dice = random.Random(f"{seed} {number}")
        harm = dice.choice(harms_for(form))
        outcome, fault = specimens[form].suffer(harm, dice)
        outcomes[outcome] += 1
        line = f"{number}: {form}, {harm.__name__.replace('_', ' ')}: {fault or outcome}"
        faults += [line] if fault else []
        print(line, flush=True)
    return outcomes, faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--damages", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, shared_server():
        outcomes, faults = campaign(Path(folder), options.damages, options.seed)
    spread = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    print(f"{outcomes.total()} damages ({spread}), {len(faults)} faults", *faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
