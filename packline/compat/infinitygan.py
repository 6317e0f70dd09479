"""InfinityGAN's `prepare_data.py`, as packs and repairs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from packline.compat.adoption import adopt
from packline.compat.infinitygan_config import read_config
from packline.core.errors import UsageError
from packline.core.items import Item
from packline.core.recipe.loading import load_request
from packline.core.recipe.model import ResolvedRecipe
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import IndexedStore, list_published
from packline.formats.numbered import InfinityGanWriter
from packline.launch import launch_pack, launch_repair
from packline.pipeline.resolve import resolve
from packline.pipeline.split.store_plans import store_name
from packline.report.model import LONGEST_LIST, Report
from packline.sources import open_source
from packline.storage.urls import is_url


def prepare(
    config: str,
    overrides: Mapping[str, Any],
    *,
    train_only: bool,
    scan: bool,
    indices: Sequence[int],
    steps: int | None,
    overwrite: bool,
) -> Report:
    if steps is not None and steps < 1:
        raise UsageError(f"--n_steps should be at least 1, not {steps}.")
    keys = {**read_config(config), **overrides}
    recipe = _recipe(keys)
    if scan:
        keys |= _count_available(recipe)
        recipe = _recipe(keys)
    output = OutputFolder(Path(recipe.output.path))
    wanted = _wanted(recipe, train_only)

    adopt(recipe, list(wanted), indices)
    ours = list_published(output, output.manifest())
    stores = {split: ours[name] for split in wanted if (name := store_name(recipe, split)) in ours}
    packed = {split: _items_in(stores[split]) if split in stores else 0 for split in wanted}
    # A scan never shrinks a store, even where its folder has shrunk.
    if indices or (scan and any(packed[split] > wanted[split] for split in wanted)):
        if not stores:
            raise UsageError(f"{output.path} has no records to remake: run without --specific_indices first.")
        names = [store.name for store in stores.values()]
        run_keys = {key: value for key, value in keys.items() if key.startswith("run.")}
        return launch_repair(str(output.path), indices, names, recipe.source.path, None, run_keys)

    targets = {split: min(count, packed[split] + (steps or count)) for split, count in wanted.items()}
    runs: dict[tuple[int | None, int | None], list[str]] = {}
    for split, target in targets.items():
        # One run serves several splits where one limit gives each its target.
        limit = max(targets.values()) if target == wanted[split] else target
        limit_if_any = recipe.split.limit if steps is None else limit
        runs.setdefault((limit_if_any, recipe.output.digits or _digits(stores, split)), []).append(split)
    reports = []
    for (most, digits), splits in runs.items():
        run = {**keys, "split.only": splits, "split.limit": most, "output.digits": digits}
        reports.append(launch_pack(None, None, None, run, overwrite))
    report = _join_reports(reports)
    report["warnings"] += _unreadable_widths(output, stores)
    return report


def _unreadable_widths(output: OutputFolder, stores: Mapping[str, IndexedStore]) -> list[str]:
    wanted = InfinityGanWriter.default_digits(output.path)
    return [
        f"The keys of {store.name} have {digits} digits, and InfinityGAN's reader asks for {wanted} in a folder "
        f"named {output.path.name}: pack it with --set output.digits={wanted} --overwrite."
        for store in stores.values()
        if (digits := store.options["digits"]) != wanted
    ]


def _recipe(keys: Mapping[str, Any]) -> ResolvedRecipe:
    recipe = resolve(load_request(None, None, None, keys))
    if is_url(recipe.output.path) or recipe.output.single or not isinstance(recipe.split.valid, int):
        raise UsageError(
            "compat infinitygan cuts by counts into a folder on disk: use `packline pack` instead."
        )
    return recipe


def _wanted(recipe: ResolvedRecipe, train_only: bool) -> dict[str, int]:
    counts = {"train": recipe.split.train, "valid": 0 if train_only else recipe.split.valid}
    only = recipe.split.only or counts
    if wanted := {split: int(count) for split, count in counts.items() if count and split in only}:
        return wanted
    raise UsageError(f"That leaves no image of {recipe.source.path} to pack: check the folder and num_train.")


def _count_available(recipe: ResolvedRecipe) -> dict[str, int]:
    files = sum(isinstance(finding, Item) for finding in open_source(recipe.source).list_items(frozenset()))
    train = min(recipe.split.train or 0, files)
    return {"split.train": train, "split.valid": min(int(recipe.split.valid or 0), files - train)}


def _items_in(store: IndexedStore) -> int:
    """Its records and its rejects."""
    if not store.has_whole_index():
        return store.entry.records
    return store.open_index().count_rows()


def _digits(stores: Mapping[str, IndexedStore], split: str) -> int | None:
    """An adopted store keeps its key width, and a new split beside it gets the same."""
    store = stores.get(split) or next(iter(stores.values()), None)
    return store.entry.recipe["output"]["digits"] if store else None


def _join_reports(reports: list[Report]) -> Report:
    joined = reports[0]
    for report in reports[1:]:
        for count in (
            "found",
            "processed",
            "reused",
            "dropped",
            "enlarged",
            "padded",
            "blended",
            "rejected_total",
        ):
            joined[count] += report[count]
        joined["seconds"] = round(joined["seconds"] + report["seconds"], 2)
        joined["splits"] |= report["splits"]
        joined["rejected"] = (joined["rejected"] + report["rejected"])[:LONGEST_LIST]
        joined["warnings"] = list(dict.fromkeys(joined["warnings"] + report["warnings"]))
    return joined
