"""`init`: look at a source, and write a commented recipe for it."""

import functools
import json
import operator
import os
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import yaml

from packline.commands.preview import Preview, preview_source
from packline.core.errors import UsageError
from packline.core.findings import Finding
from packline.core.messages import escape_unprintable, format_count
from packline.core.os_errors import translate_os_errors
from packline.core.recipe.loading import load_recipe
from packline.core.recipe.model import ResolvedRecipe
from packline.core.splits import display_sort_key
from packline.pipeline.resolve import resolve
from packline.sources import open_source

_USUAL_SIZE = 256
_LEAST_TO_SPLIT = 20
_FIELDS_SAMPLE = 2000


@translate_os_errors()
def write_recipe(source: str, target: Path, *, overwrite: bool) -> str:
    """Return a sentence on what was found."""
    if target.suffix.lower() not in (".yaml", ".yml") or target.is_dir():
        raise UsageError(f"A recipe is a YAML file: give a name that ends in .yaml, not {target}.")
    if os.path.lexists(target) and not overwrite:
        raise UsageError(f"{target} exists: choose another name with -o, or use --overwrite.")
    # tfrecord takes any source, and with no size it decodes the least.
    recipe = resolve(load_recipe(None, {"source.path": source, "output.format": "tfrecord"}))
    options = open_source(recipe.source).suggest_options()
    recipe = recipe.model_copy(update={"source": recipe.source.model_copy(update=options)})
    with preview_source(recipe) as preview:
        found = _summary(recipe, preview)
        lines = [
            f"# {found}",
            f"# Try it with `packline pack {escape_unprintable(str(target))} --dry-run`.",
            "",
        ]
        lines += _settings(source, recipe, preview)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("\n".join(lines) + "\n", "utf-8")
    return found


def _fields(preview: Preview) -> Counter[str]:
    """How many of a sample of the items have each field filled. Each has an id."""
    step = 1 + sum(preview.counts.values()) // _FIELDS_SAMPLE
    sql = "SELECT fields FROM items WHERE (rowid - 1) % ? = 0 AND reason IS NULL"
    records = ({"id": 0, **json.loads(fields)} for (fields,) in preview.listing.query(sql, step))
    return Counter(
        name for record in records for name, value in record.items() if value not in (None, "", [])
    )


def _short_edge(preview: Preview) -> int:
    edges = [edge for sample in preview.samples.values() for edge in sample.short_edges]
    return statistics.median_low(edges) if edges else 0


def _summary(recipe: ResolvedRecipe, preview: Preview) -> str:
    splits = ", ".join(
        f"{preview.counts[split]:,} {split}" for split in sorted(preview.counts, key=display_sort_key)
    )
    parts = [f"Found {format_count(sum(preview.counts.values()), 'item')} ({recipe.source.kind}: {splits})"]
    if fields := [name for name in _fields(preview) if name != "id"]:
        parts.append(f"with {', '.join(fields[:8])}")
    edge = f" The usual short edge is {_short_edge(preview):,} px." if _short_edge(preview) else ""
    return escape_unprintable(f"{' '.join(parts)}.{edge}")


def _line(key: str, value: object, why: str = "", *, on: bool = True) -> str:
    spelled = yaml.safe_dump([value], default_flow_style=True, width=10_000).strip()[1:-1]
    return (
        f"  {'' if on else '# '}{key}: {spelled}".ljust(32) + f"  # {why}" if why else f"  {key}: {spelled}"
    )


def _settings(source: str, recipe: ResolvedRecipe, preview: Preview) -> Iterator[str]:
    fields, arrays = _fields(preview), preview.listing.metadata.array_layout is not None
    yield "source:"
    yield _line("path", source)
    yield _line("kind", recipe.source.kind)
    for name, value in recipe.source.options.items():
        yield _line(name, value, "a guess from the files: check it")

    yield "split:"
    divides = "valid" not in preview.counts and preview.counts.get("train", 0) >= _LEAST_TO_SPLIT
    if "valid" not in preview.counts:
        yield _line("valid", 0.1, "an item keeps its side as others come and go", on=divides)
    if "test" not in preview.counts:
        yield _line("test", 0.1, "taken out of train", on=False)
    if fields["label"] == fields["id"]:
        yield _line(
            "stratify", "label", "the same share of each class, but new files can move items", on=False
        )
    yield _line("group", "folder", "or a field: keeps one patient or video on one side", on=False)
    yield _line("duplicates", "report", "drop keeps one of each group")

    if not arrays:
        shrinks = _short_edge(preview) > _USUAL_SIZE
        yield "resize:"
        yield _line(
            "size", _USUAL_SIZE, "with none, images keep their size and mostly their bytes", on=shrinks
        )
        yield _line("mode", "cover", "cuts to a square; pad and short_edge cut nothing", on=shrinks)
        findings = functools.reduce(operator.or_, (one.findings for one in preview.samples.values()), 0)
        yield "image:"
        yield _line("icc", "srgb", "converts pictures that have another colour profile")
        if findings & Finding.DARK:
            yield _line(
                "range", [0, 4095], "some deep images are nearly black without their true range", on=False
            )
        yield "# augment:                        # for train alone; any albumentations transform"
        yield "#   copies: 2"
        yield "#   transforms: [HorizontalFlip: {p: 0.5}]"

    yield "output:"
    yield _line("path", f"packed/{Path(recipe.output.path).name}")
    yield _line(
        "format", "tfrecord" if arrays else "lmdb", "" if arrays else "or tfrecord, webdataset and others"
    )
    yield _line("shuffle", True, "so that a reader that streams gets a mix")
    yield "run:"
    yield _line("max_rejects", "1%", "more bad items than this stop the pack")
