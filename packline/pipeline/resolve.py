"""Complete a recipe: full paths, the source's kind, and the format's defaults. Refuse what cannot work."""

import os
import socket
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from packline.core.errors import UsageError
from packline.core.messages import escape_unprintable
from packline.core.pixel_settings import parse_size
from packline.core.recipe.keys import Section
from packline.core.recipe.loading import describe_invalid_key, load_recipe
from packline.core.recipe.model import (
    FilterSettings,
    OutputSettings,
    Recipe,
    ResizeSettings,
    ResolvedOutput,
    ResolvedRecipe,
    ResolvedResize,
    RunSettings,
    SplitSettings,
)
from packline.core.recipe.source import ResolvedSource, SourceSettings
from packline.core.steps import StepCode, find_step
from packline.core.text import open_text
from packline.formats import load_writer
from packline.formats.base import FormatCapabilities
from packline.pipeline.saved_settings import apply_saved_settings
from packline.sources import MERGED, load_layout
from packline.sources.detection import check_options, choose_kind, detect_kind
from packline.sources.layouts.merged import read_class_edits
from packline.storage import location
from packline.storage.paths import full_path, real_path
from packline.storage.urls import is_url

S = TypeVar("S", bound=Section)

_LOSSY = ("jpeg", "webp")
_WEBP_QUALITY = 90
_LARGEST_CLASS_FILE = 16 << 20


def resolve_pack(recipe: Recipe, overwrite: bool) -> ResolvedRecipe:
    """Resolve a recipe for the output that it names, whose saved settings hold until it is overwritten."""
    if recipe.source.path and not overwrite:
        paths = [full_path(one) for one in (recipe.source.path, *recipe.source.more_paths)]
        recipe = apply_saved_settings(recipe, paths, _resolve_output_path(recipe.output, Path(paths[0])))
    return resolve(recipe)


def resolve(recipe: Recipe) -> ResolvedRecipe:
    """Only for the caller's own recipe, as it finds the code of any steps."""
    capabilities = load_writer(recipe.output.format).capabilities
    resize = _resolve_resize(recipe, capabilities)
    codec = _resolve_codec(recipe, capabilities, resize)
    _check_keys(recipe, capabilities, resize)
    _check_split(recipe.split)
    _check_edits(recipe, capabilities)
    if recipe.output.shuffle and recipe.output.index == "filename":
        raise UsageError("output.index: filename sets the order, and so does output.shuffle: leave one out.")
    source = resolve_source(recipe.source)
    kinds = _check_each_source(source) if source.more_paths else [source.kind]
    check_options(source, kinds)
    source = source.model_copy(update=_choose_what_to_read(source, kinds, capabilities))
    path = _resolve_output_path(recipe.output, Path(source.path))
    output = _complete(ResolvedOutput, recipe.output, **codec, path=path, roots={})
    if real_path(output.path) in map(real_path, source.paths) and load_layout(source.kind).fills_folder:
        raise UsageError(f"{output.path} is the source: choose another folder for the output.")
    if output.single and is_url(output.path):
        raise UsageError(
            f"{output.path} would need a folder beside it for its manifest: leave out output.single."
        )
    sections = {"source": source, "resize": resize, "output": output, "run": _resolve_run(recipe.run)}
    sections["filter"] = _resolve_filter(recipe.filter)
    return _complete(ResolvedRecipe, recipe, **sections, code=find_step_code(recipe))


def _check_each_source(source: ResolvedSource) -> list[str]:
    """Returns their kinds."""
    kinds = []
    for number in range(len(source.paths)):
        try:
            one = source.select_source(number)
            read_class_edits(source, number)
        except ValidationError as error:
            raise UsageError(describe_invalid_key(error, "source")) from None
        kinds.append(choose_kind(one))
        own = {key: value for key, value in source.read_own_keys(number).items() if key in one.options}
        check_options(SourceSettings(path=one.path, **own), kinds[-1:])
    return kinds


def _resolve_filter(settings: FilterSettings) -> FilterSettings:
    if not settings.exclude:
        return settings
    if not os.path.isfile(path := full_path(settings.exclude)):
        raise UsageError(
            f"filter.exclude is a text file with an id on each line, and there is no file {path}. "
            "To pack without it, add --set filter.exclude=null."
        )
    return settings.model_copy(update={"exclude": path})


def _choose_what_to_read(
    source: SourceSettings, kinds: Sequence[str], capabilities: FormatCapabilities
) -> dict[str, bool]:
    """Return the options that leave out what the format has no place for."""
    options = {}
    if "coco" in kinds and capabilities.needs_boxes:
        options["instances"] = True
    elif "coco" in kinds and capabilities.only_fields is not None and "instances" not in source.options:
        options["instances"] = False
    if "voc" in kinds and not capabilities.holds_parts and source.is_current:
        options["label_maps"] = False
    return options


def _complete(model: type[S], given: Section, **changes: Any) -> S:
    return model.model_construct(set(given.model_fields_set), **dict(given) | changes)


def find_step_code(recipe: Recipe) -> tuple[StepCode, ...]:
    return tuple(map(find_step, recipe.steps))


def resolve_repair_settings(recipe: str | None, overrides: Mapping[str, Any]) -> RunSettings:
    for key in overrides:
        if key.partition(".")[0] != "run":
            raise UsageError(
                f"A repair remakes records as they were, so it takes run keys only: leave out {key}."
            )
    return _resolve_run(load_recipe(recipe, overrides).run)


def _resolve_run(run: RunSettings) -> RunSettings:
    return run.model_copy(update={"work_dir": run.work_dir and full_path(run.work_dir)})


def resolve_source(source: SourceSettings) -> ResolvedSource:
    if not source.path:
        raise UsageError("No source is given: name one, or set source.path in the recipe.")
    path, *more = paths = [full_path(one) for one in (source.path, *source.more_paths)]
    if source.kind != "auto":
        load_layout(source.kind)
    for one in paths:
        if not location.exists(one):
            raise UsageError(f"There is no source at {one}: check the path, or give another source.")
    if len(set(paths)) < len(paths) or (more and source.kind not in ("auto", MERGED)):
        raise UsageError("Several sources are each given once, and with source.kind at auto.")
    kind = MERGED if more else detect_kind(path, source.options) if source.kind == "auto" else source.kind
    by_source = tuple(
        own | {"classes": _read_classes(own["classes"], source.encoding)} if "classes" in own else own
        for own in source.settings_by_source
    )
    if isinstance(root := source.options.get("root"), str):
        source = source.model_copy(update={"root": full_path(root)})
    found = {
        "kind": kind,
        "classes": _read_classes(source.classes, source.encoding),
        "settings_by_source": by_source,
    }
    return _complete(ResolvedSource, source, path=path, more_paths=tuple(more), **found)


def _read_classes(names: str | Sequence[Any] | None, encoding: str | None) -> tuple[str, ...] | None:
    if isinstance(names, str):
        path = Path(full_path(names))
        if not path.is_file():
            raise UsageError(
                f"source.classes is a list of names or a text file, and there is no file {path}."
            )
        if path.stat().st_size > _LARGEST_CLASS_FILE:
            raise UsageError(
                f"{path} has over {_LARGEST_CLASS_FILE:,} bytes: source.classes wants a name a line."
            )
        with open_text(path.open("rb"), str(path), encoding) as lines:
            names = tuple(filter(None, map(str.strip, lines)))
    if names is not None and not names:
        raise UsageError("source.classes names no class: list them, or leave the key out.")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise UsageError(f"source.classes has '{escape_unprintable(name)}' twice: keep one.")
    return None if names is None else tuple(map(str, names))


def find_host_root(roots: Mapping[str, Any]) -> str | None:
    """This host's entry, or else the last existing one of those listed as `unspecified`."""
    own = roots.get(socket.gethostname())
    if isinstance(own, str):
        return full_path(own)
    listed = own or roots.get("unspecified", [])
    paths = [full_path(root) for root in ([listed] if isinstance(listed, str) else listed)]
    return next(filter(os.path.isdir, reversed(paths)), None)


def _resolve_output_path(output: OutputSettings, source: Path) -> str:
    name = source.name if source.is_dir() else source.stem
    if not output.roots:
        return full_path(output.path or f"packed/{name}")
    if output.path and (is_url(output.path) or os.path.isabs(os.path.expanduser(output.path))):
        return full_path(output.path)
    root = find_host_root(output.roots)
    if root is None:
        raise UsageError(f"output.roots has no folder for {socket.gethostname()}: add this host to it.")
    return full_path(os.path.join(root, output.path or name))


def _resolve_resize(recipe: Recipe, capabilities: FormatCapabilities) -> ResolvedResize:
    resize, name = recipe.resize, recipe.output.format
    sizes = () if resize.mode == "none" else resize.size or capabilities.sizes
    if not sizes and resize.mode not in (None, "none"):
        raise UsageError(f"Resizing by {resize.mode} needs a size: give --size.")
    mode = (resize.mode or capabilities.mode) if sizes else "none"
    if len(sizes) > 1 and not capabilities.several_sizes:
        raise UsageError(f"{name} holds one image a record: give one size, or use the lmdb format.")
    if mode == "buckets" and (len(sizes) > 1 or resize.step > min(parse_size(sizes[0]))):
        raise UsageError("Buckets take one size, which is at least resize.step.")
    if mode == "short_edge" and not all(isinstance(size, int) for size in sizes):
        raise UsageError(
            "short_edge takes one number for a size: for a width and a height, use cover or pad."
        )
    if sizes and capabilities.fixed_resize and mode != capabilities.mode:
        raise UsageError(f"{name} always resizes by {capabilities.mode}: leave out the mode {mode}.")
    return _complete(ResolvedResize, resize, mode=mode, size=sizes)


def _resolve_codec(
    recipe: Recipe, capabilities: FormatCapabilities, resize: ResizeSettings
) -> dict[str, Any]:
    output, name = recipe.output, recipe.output.format
    unchanged = capabilities.keeps_unsized and not resize.size and output.quality is None
    codec = output.codec or ("keep" if unchanged else capabilities.codec)
    if capabilities.fixed_codec:
        if codec in _LOSSY:
            raise UsageError(
                f"{name} always stores {capabilities.codec} pixels: leave out the codec {codec}."
            )
        codec = capabilities.codec
    if capabilities.needs_boxes and (
        codec in ("raw", "copy") or (codec == "keep" and recipe.image.orientation == "ignore")
    ):
        raise UsageError(
            f"{name} needs pictures that every reader shows alike: choose the codec jpeg or png."
        )
    if codec == "copy" and resize.size:
        raise UsageError("The codec copy stores each file as it is: leave out the size, or use keep.")
    if recipe.image.alpha == "keep" and not capabilities.holds_alpha:
        raise UsageError(f"{name} holds no alpha: set image.alpha to white, black or drop.")
    if recipe.image.alpha == "keep" and codec == "jpeg":
        raise UsageError("JPEG holds no alpha: choose the codec png or webp, or another image.alpha.")
    quality = output.quality or (_WEBP_QUALITY if codec == "webp" else capabilities.jpeg_quality)
    return {"codec": codec, "quality": quality}


def list_given_settings(recipe: Recipe) -> dict[str, Any]:
    """By their dotted keys, the settings that resolve to a manifest's recipe."""
    capabilities, output = load_writer(recipe.output.format).capabilities, recipe.output
    for left_out in ({"codec": None, "quality": None}, {"quality": None}):
        shorter = recipe.model_copy(update={"output": output.model_copy(update=left_out)})
        with suppress(UsageError):
            if _resolve_codec(shorter, capabilities, recipe.resize) == output.model_dump(
                include={"codec", "quality"}
            ):
                recipe = shorter
                break
    settings: dict[str, Any] = {}
    for name, section in recipe.model_dump(mode="json", exclude_defaults=True).items():
        settings |= (
            {f"{name}.{key}": one for key, one in section.items()}
            if isinstance(section, dict)
            else {name: section}
        )
    if not (recipe.resize.size or capabilities.sizes):
        settings.pop("resize.mode", None)
    return settings


def _check_keys(recipe: Recipe, capabilities: FormatCapabilities, resize: ResizeSettings) -> None:
    output, split = recipe.output, recipe.split
    for key in ("digits", "prefix", "index", "shard_records"):
        if getattr(output, key) != getattr(OutputSettings(), key) and key not in capabilities.output_keys:
            raise UsageError(f"output.{key} means nothing to the {output.format} format: leave it out.")
    if output.prefix == "fields" or (output.prefix and len(resize.size) > 1):
        raise UsageError(f"output.prefix {output.prefix} would give two values one key: leave it out.")
    if recipe.copies_in("train") > 1 and (capabilities.keyed_by_id or output.index == "filename"):
        raise UsageError("This output has one key for each id, so augment.copies can only be 1.")
    if (recipe.augment or recipe.steps) and (output.codec or capabilities.codec) == "copy":
        raise UsageError(
            "The codec copy stores each file as it is: leave out augment and steps, or use keep."
        )
    if (recipe.filter or recipe.steps) and output.index == "filename":
        raise UsageError("output.index: filename allows no gap, so leave out filter and steps.")
    if split.duplicates == "drop" and output.index == "filename":
        raise UsageError("output.index: filename allows no gap, so split.duplicates cannot be drop.")


def _check_split(split: SplitSettings) -> None:
    sizes = [size for size in (split.valid, split.test) if size]
    shares = [size for size in sizes if isinstance(size, float)]
    if split.train is not None and shares:
        raise UsageError("A train count needs a valid count. With a fraction, use --limit to take fewer.")
    if shares and shares != sizes:
        raise UsageError("split.valid and split.test should both be counts, or both fractions.")
    if sum(shares) >= 1:
        raise UsageError("split.valid and split.test leave nothing for train: lower them.")
    if (split.group or split.stratify) and not (shares or (split.folds and not sizes)):
        key = "group" if split.group else "stratify"
        raise UsageError(
            f"split.{key} needs split.folds, or split.valid or split.test as a fraction, such as 0.1."
        )


def _check_edits(recipe: Recipe, capabilities: FormatCapabilities) -> None:
    split = recipe.split
    if split.folds and recipe.augment:
        raise UsageError(
            "Each fold is validated on in turn, so it cannot be stored augmented: "
            "leave out augment, and give its list to the loader as transform."
        )
    if recipe.tile and (
        split.train or any(isinstance(size, int) and size for size in (split.valid, split.test))
    ):
        raise UsageError(
            "All tiles of a picture share a split, so give split.valid and split.test as fractions."
        )
    if recipe.tile and (
        (recipe.output.codec or capabilities.codec) == "copy" or recipe.output.index == "filename"
    ):
        raise UsageError("Tiles are new pictures with new names: leave out the codec copy and output.index.")
