"""Which records pass the filter that the page's address holds."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from packline.core.errors import UsageError
from packline.core.messages import did_you_mean
from packline.core.threads import thread_map
from packline.view.catalog import fold_text, to_text
from packline.view.findings import FINDINGS, Numbers, find_records
from packline.view.marks import MarkedIds
from packline.view.snapshot import Snapshot
from packline.workers.cores import usable_cores

Mask = NDArray[np.bool_]


class Filter(BaseModel):
    split: str = ""
    class_name: Annotated[str, Field(alias="class")] = ""
    text: Annotated[str, Field(max_length=500)] = ""
    min_size: FiniteFloat | None = None
    max_size: FiniteFloat | None = None
    min_sharpness: FiniteFloat | None = None
    max_sharpness: FiniteFloat | None = None
    finding: str = ""
    # The first of the matches to show, counting from 1.
    start: Annotated[int, Field(ge=1)] = 1

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "Filter":
        try:
            return cls.model_validate({key: value for key, value in query.items() if value.strip()})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            raise UsageError(f"The filter's {error['loc'][0]} is wrong: {error['msg'].lower()}.") from None


class Matches(NamedTuple):
    numbers: Numbers
    explain: Callable[[int], str]
    remarks: list[str]
    # False while pictures are still being measured, so that more may match.
    is_final: bool


def select_records(snapshot: Snapshot, wanted: Filter, marked: MarkedIds) -> Matches:
    if wanted.finding and wanted.finding not in FINDINGS:
        raise UsageError(did_you_mean("finding", wanted.finding, FINDINGS))
    found = find_records(snapshot, wanted.finding, marked) if wanted.finding else None
    by_sharpness = (wanted.min_sharpness, wanted.max_sharpness) != (None, None)
    is_measured = by_sharpness or bool(wanted.class_name and snapshot.has_label_maps)
    measures = snapshot.list_measures() if is_measured else None
    passes, sharpness = _match_listed(snapshot, wanted, measures), np.zeros(0, np.float32)
    if measures is not None and by_sharpness:
        sharpness = np.pad(
            measures["sharpness"].to_numpy(), (0, snapshot.count - len(measures)), constant_values=np.nan
        )
        passes &= _lie_between(sharpness, wanted.min_sharpness, wanted.max_sharpness)
    places = np.flatnonzero(passes[found.numbers] if found else passes)
    if by_sharpness and not found:
        places = places[np.argsort(sharpness[places], kind="stable")]
    numbers = found.numbers[places] if found else places

    def explain(place: int) -> str:
        measured = f"sharpness {sharpness[numbers[place]]:,.1f}" if by_sharpness else ""
        return ", ".join(filter(None, (found and found.explain(int(places[place])), measured)))

    remarks, done = [found.remark if found else ""], snapshot.count if measures is None else len(measures)
    if done < snapshot.count:
        remarks.append(f"So far {done:,} of {snapshot.count:,} pictures are measured, which is done once.")
    return Matches(numbers, explain, list(filter(None, remarks)), done == snapshot.count)


def _match_listed(snapshot: Snapshot, wanted: Filter, measures: pa.Table | None) -> Mask:
    passes = np.full(snapshot.count, not wanted.split)
    if wanted.split:
        splits = {split.name: split.numbers for split in snapshot.splits}
        if wanted.split not in splits:
            raise UsageError(did_you_mean("split", wanted.split, splits))
        passes[splits[wanted.split].start : splits[wanted.split].stop] = True
    if wanted.class_name:
        has_class = np.zeros(snapshot.count, bool)
        for table in [snapshot.records()] + ([] if measures is None else [measures]):
            is_named = pc.equal(pc.list_flatten(table["classes"]), to_text(wanted.class_name))
            has_class[pc.list_parent_indices(table["classes"]).filter(is_named).to_numpy()] = True
        passes &= has_class
    if (wanted.min_size, wanted.max_size) != (None, None):
        passes &= _lie_between(snapshot.records()["size"].to_numpy(), wanted.min_size, wanted.max_size)
    if words := fold_text(wanted.text).split():
        passes &= _have_words(snapshot.records()["text"], words)
    return passes


def _lie_between(values: NDArray[np.float32], least: float | None, most: float | None) -> Mask:
    return (values >= (-np.inf if least is None else least)) & (values <= (np.inf if most is None else most))


def _have_words(texts: pa.ChunkedArray, words: list[str]) -> Mask:
    def search(chunk: pa.Array) -> Mask:
        places = np.arange(len(chunk))
        for word in words:
            # As a pattern it is found several times sooner than by `match_substring`.
            pattern = "".join(f"\\x{{{ord(letter):x}}}" for letter in word)
            is_found = pc.match_substring_regex(
                chunk.take(places) if len(places) < len(chunk) else chunk, pattern
            )
            places = places[is_found.to_numpy(zero_copy_only=False)]
        return np.bincount(places, minlength=len(chunk)).astype(bool)

    return np.concatenate([np.zeros(0, bool), *thread_map(search, texts.chunks, usable_cores())])


def count_classes(snapshot: Snapshot) -> tuple[Counter[str], bool]:
    """How many records have each class, and whether those counts are final."""
    tables = [snapshot.records(), *([snapshot.list_measures()] if snapshot.has_label_maps else [])]
    counts = Counter[str]()
    for table in tables:
        counts.update(
            {
                one["values"]: one["counts"]
                for one in pc.value_counts(pc.list_flatten(table["classes"])).to_pylist()
            }
        )
    return counts, len(tables[-1]) == snapshot.count
