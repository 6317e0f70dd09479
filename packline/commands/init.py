"""`init`: look at a source, and write a commented recipe for it."""

import os
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from packline.commands.preview import Preview, preview_source
from packline.core.errors import UsageError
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
def write_recipe(source: str, target: Path, settings: Mapping[str, Any], *, overwrite: bool) -> None:
    """`settings` are keys of the recipe that the source cannot be read without."""
    if target.suffix.lower() not in (".yaml", ".yml") or target.is_dir():
        raise UsageError(f"A recipe is a YAML file: give a name that ends in .yaml, not {target}.")
    if os.path.lexists(target) and not overwrite:
        raise UsageError(f"{target} exists: choose another name with -o, or use --overwrite.")
    # tfrecord takes any source, and with no size it decodes the least.
    recipe = resolve(load_recipe(None, {**settings, "source.path": source, "output.format": "tfrecord"}))
    if others := [key for key in settings if not key.startswith(("source.", "image."))]:
        raise UsageError(
            f"init takes keys of source and image: write {others[0]} into the recipe afterwards."
        )
    options = {} if settings else open_source(recipe.source).suggest_options()
    recipe = recipe.model_copy(update={"source": recipe.source.model_copy(update=options)})
    with preview_source(recipe) as preview:
        found = escape_unprintable(describe_reading(describe_source(recipe.source.kind, preview.listing)))
        lines = [
            f"# {found}",
            f"# Try it with `packline pack {escape_unprintable(str(target))} --dry-run`.",
            "",
        ]
        lines += _settings(
            source, recipe, preview, {f"source.{key}": one for key, one in options.items()} | dict(settings)
        )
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


def _settings(
    source: str, recipe: ResolvedRecipe, preview: Preview, given: Mapping[str, Any]
) -> Iterator[str]:
    def list_given(section: str) -> list[str]:
        keys = (key for key in given if key.startswith(f"{section}.") and key != "source.kind")
        return [_line(key.partition(".")[2], given[key]) for key in keys]

    arrays = preview.listing.metadata.array_layout is not None
    yield "source:"
    yield _line("path", source)
    yield _line("kind", recipe.source.kind)
    yield from list_given("source")
    if image := list_given("image"):
        yield from ["image:", *image]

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
        yield _line("mode", "cover", "the default, but with boxes or masks it is pad", on=False)
        yield "# augment:                        # for train alone; any albumentations transform"
        yield "#   copies: 2"
        yield "#   transforms: [HorizontalFlip: {p: 0.5}]"

    yield "output:"
    yield _line("path", f"packed/{Path(recipe.output.path).name}")
    yield _line(
        "format", "tfrecord" if arrays else "lmdb", "" if arrays else "or tfrecord, webdataset and others"
    )
    yield "run:"
    yield _line("max_rejects", "1%", "more bad items than this stop the pack")
