"""`init`: look at a source, and write a commented recipe for it."""

import functools
import operator
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import yaml

from packline.commands.preview import Preview, preview_source
from packline.core.errors import UsageError
from packline.core.findings import Finding
from packline.core.messages import escape_unprintable
from packline.core.os_errors import translate_os_errors
from packline.core.recipe.loading import load_recipe
from packline.core.recipe.model import ResolvedRecipe
from packline.pipeline.discover.list_source import describe_source
from packline.pipeline.resolve import resolve
from packline.report.reading import describe_reading
from packline.sources import open_source

_USUAL_SIZE = 256
_LEAST_TO_SPLIT = 20


@translate_os_errors()
def write_recipe(source: str, target: Path, *, overwrite: bool) -> None:
    if target.suffix.lower() not in (".yaml", ".yml") or target.is_dir():
        raise UsageError(f"A recipe is a YAML file: give a name that ends in .yaml, not {target}.")
    if os.path.lexists(target) and not overwrite:
        raise UsageError(f"{target} exists: choose another name with -o, or use --overwrite.")
    # tfrecord takes any source, and with no size it decodes the least.
    recipe = resolve(load_recipe(None, {"source.path": source, "output.format": "tfrecord"}))
    options = open_source(recipe.source).suggest_options()
    recipe = recipe.model_copy(update={"source": recipe.source.model_copy(update=options)})
    with preview_source(recipe) as preview:
        found = escape_unprintable(describe_reading(describe_source(recipe.source.kind, preview.listing)))
        lines = [
            f"# {found}",
            f"# Try it with `packline pack {escape_unprintable(str(target))} --dry-run`.",
            "",
        ]
        lines += _settings(source, recipe, preview)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("\n".join(lines) + "\n", "utf-8")


def _short_edge(preview: Preview) -> int:
    edges = [edge for sample in preview.samples.values() for edge in sample.short_edges]
    return statistics.median_low(edges) if edges else 0


def _line(key: str, value: object, why: str = "", *, on: bool = True) -> str:
    spelled = yaml.safe_dump([value], default_flow_style=True, width=10_000).strip()[1:-1]
    return (
        f"  {'' if on else '# '}{key}: {spelled}".ljust(32) + f"  # {why}" if why else f"  {key}: {spelled}"
    )


def _settings(source: str, recipe: ResolvedRecipe, preview: Preview) -> Iterator[str]:
    arrays = preview.listing.metadata.array_layout is not None
    yield "source:"
    yield _line("path", source)
    yield _line("kind", recipe.source.kind)
    for name, value in recipe.source.options.items():
        yield _line(name, value, "a guess from the files: check it")

    yield "split:"
    divides = "valid" not in preview.counts and preview.counts.get("train", 0) >= _LEAST_TO_SPLIT
    if "valid" not in preview.counts:
        yield _line("valid", 0.1, "an image stays in its split as others are added", on=divides)
    if "test" not in preview.counts:
        yield _line("test", 0.1, "taken out of train", on=False)
    if "label" in preview.listing.metadata.types:
        yield _line(
            "stratify", "label", "the same share of each class, but new files can move items", on=False
        )
    yield _line("group", "folder", "or a field: keeps one patient or video in one split", on=False)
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
