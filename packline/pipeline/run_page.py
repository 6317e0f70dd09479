"""A run's `report.html`. What it shows of a store is kept until the store changes, so a rerun reads nothing."""

import itertools
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from packline.core.errors import DataError, TransientError
from packline.dataset.digests import digest_of
from packline.dataset.duplicates.groups import Duplicates
from packline.dataset.stores import StoreRef
from packline.pipeline.deduplicate import digest_of_indexes
from packline.pipeline.run import Job
from packline.report import MOST_SHEETS, PAGE, tiles_for
from packline.report.html import Summary, page_of
from packline.report.model import Report
from packline.report.summaries import Sources, summarize_duplicates, summarize_store


def _sources(job: Job, store: StoreRef) -> Sources | None:
    stages = (stage for stage in (*job.stages, *job.planned) if stage.name == store.name)
    return next((Sources(stage.recipe, stage.listing) for stage in stages), None)


def _kept_or_made(job: Job, name: str, make: Callable[[], Summary]) -> Summary | None:
    path = job.output.kept(f"{name}.json")
    with suppress(OSError, ValueError):
        digest, survey = json.loads(path.read_bytes())
        if digest == digest_of([name, survey]):
            return dict(survey)
    try:
        survey = make()
    except (DataError, TransientError) as error:  # the stores matter more than their pictures
        job.warn(f"{PAGE} lacks some pictures: {error}")
        return None
    if not survey.get("failed"):
        path.write_text(json.dumps([digest_of([name, survey]), survey]))
    return survey


def summary_of(job: Job, store: StoreRef) -> Summary | None:
    most = tiles_for(min(len(job.names), MOST_SHEETS))
    name = f"store{digest_of(store.name)[:8]}-{digest_of([digest_of_indexes([store]), most])}"
    return _kept_or_made(
        job, name, lambda: job.workers.run(summarize_store, store, _sources(job, store), most)
    )


def _copies(job: Job, found: Duplicates) -> Summary | None:
    stores = {name: (store, _sources(job, store)) for name, store in job.published().items()}
    name = f"copies-{found.path.stem.partition('-')[2]}"
    return _kept_or_made(job, name, lambda: job.workers.run(summarize_duplicates, found, stores))


def _seconds_by_stage(job: Job) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for (stage, start), (_, end) in itertools.pairwise([*job.beginnings, ("", time.monotonic())]):
        name = "resize and serialize" if stage == "resize" else stage.partition(" ")[0]
        seconds[name] = round(seconds.get(name, 0) + end - start, 2)
    return seconds


def write_page(
    job: Job,
    report: Report,
    stores: list[StoreRef],
    duplicates: Duplicates | None,
    reasons: Mapping[str, int],
) -> None:
    """The stores are those of the report's splits, in order."""
    shown = list(zip(report["splits"], stores, strict=True))[:MOST_SHEETS]
    summaries = {title: survey for title, store in shown if (survey := summary_of(job, store))}
    copies = _copies(job, duplicates) if duplicates else None
    report["warnings"] += [warning for warning in job.warnings if warning.startswith(PAGE)]
    job.destination.write_file(PAGE, page_of(report, summaries, copies, reasons, _seconds_by_stage(job)))
