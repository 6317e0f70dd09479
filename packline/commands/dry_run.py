"""`pack --dry-run`: the splits, and estimates of a first pack's size and time."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from packline.commands.preview import preview_source
from packline.core.os_errors import translate_os_errors
from packline.core.recipe.loading import load_request
from packline.core.splits import display_sort_key
from packline.pipeline.discover.list_source import summarize_source
from packline.pipeline.resolve import resolve_pack
from packline.report.model import Report
from packline.workers.cores import usable_cores

_START_SECONDS = 4
# Workers slow each other down, and records are also written and read back.
_SLOWER_TOGETHER = 1.3
_INDEX_BYTES = 400


@translate_os_errors()
def dry_run(
    recipe: str | None, source: str | None, output: str | None, overrides: Mapping[str, Any], overwrite: bool
) -> Report:
    settings = resolve_pack(load_request(recipe, source, output, overrides), overwrite)
    workers = min(settings.run.workers or usable_cores(), usable_cores())
    with preview_source(settings) as preview:
        size = seconds = rejects = 0.0
        excluded = Counter[str]()
        for split, sample in preview.samples.items():
            items = preview.counts[split]
            size += sample.scaled(sample.bytes, items) + _INDEX_BYTES * items * settings.copies_in(split)
            seconds += sample.scaled(sample.seconds, items) * _SLOWER_TOGETHER / workers
            rejects += items * sample.rejected / max(len(sample.seconds), 1)
            excluded.update(
                {by: round(items * count / len(sample.seconds)) for by, count in sample.excluded.items()}
            )
        return {
            "ok": True,
            "output": settings.output.path,
            "format": settings.output.format,
            **summarize_source(preview.recipe, preview.listing, sum(preview.counts.values())),
            "splits": {
                split: {"records": preview.counts[split] * settings.copies_in(split)}
                for split in sorted(preview.counts, key=display_sort_key)
            },
            "estimate": {
                "bytes": round(size),
                "seconds": round(_START_SECONDS + preview.listing_seconds + seconds),
                "rejects": round(rejects),
                "excluded": excluded.total(),
                "excluded_by": dict(excluded),
                "sampled": sum(len(sample.seconds) for sample in preview.samples.values()),
            },
            "problems": [],
            "warnings": list(dict.fromkeys(preview.warnings)),
        }
