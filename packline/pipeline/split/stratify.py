"""Share out each class's units among splits or folds, the rarest class first. A unit that has its part keeps it."""

from collections import Counter

from packline.pipeline.split.units import Units

# With this many pictures, a class of objects or tags is in every split, however small the shares are.
_ENOUGH = 10


def _count_held_out(count: int, valid: float, test: float, *, at_least_one: bool) -> dict[str, int]:
    """Each class keeps one for train, however few it has."""
    wanted = [
        max(int(share * count + 0.5), at_least_one and share > 0 and count >= _ENOUGH)
        for share in (valid, test)
    ]
    held = min(wanted[0], count - 1)
    return {"valid": held, "test": min(wanted[1], count - held - 1)}


def assign_splits(units: Units, valid: float, test: float) -> None:
    strata = units.list_strata()
    quotas = {
        name: _count_held_out(count, valid, test, at_least_one=units.has_lists) for name, count in strata
    }
    if units.has_lists:
        _give_one_to_each(units, quotas, dict(strata))
    for stratum, quota in quotas.items():
        free, has = units.list_free(stratum), units.count_parts(stratum)
        spare = max(0, len(free) - (not has["train"]))
        first = min(spare, max(0, quota["valid"] - has["valid"]))
        last = len(free) - min(spare - first, max(0, quota["test"] - has["test"]))
        for split, own in (("valid", free[:first]), ("train", free[first:last]), ("test", free[last:])):
            units.assign(own, split)


def _give_one_to_each(units: Units, quotas: dict[str, dict[str, int]], sizes: dict[str, int]) -> None:
    """Otherwise rarer classes could take all the pictures of a common one into train."""
    for stratum, quota in quotas.items():
        has = units.count_parts(stratum)
        if lacking := [split for split in ("train", *quota) if quota.get(split, 1) and not has[split]]:
            # Train gets the picture with the rarest other class, which the held-out splits should leave to it.
            free = sorted(
                units.list_free(stratum)[:1000],
                key=lambda unit: min(map(sizes.__getitem__, units.list_strata_of(unit))),
            )
            for split in lacking[: len(free)]:
                units.assign([free.pop(0 if split == "train" else -1)], split)


def assign_folds(units: Units, folds: int) -> None:
    """Each unit goes to the fold that has the fewest of its class, and of those to the smallest."""
    strata, sizes = units.list_strata(), Counter[int]()
    for stratum, _ in strata:
        sizes += units.count_parts(stratum)
    for stratum, _ in strata:
        has = units.count_parts(stratum)
        for unit in units.list_free(stratum):
            _, _, fold = min((has[fold], sizes[fold], fold) for fold in range(folds))
            units.assign([unit], fold)
            has[fold], sizes[fold] = has[fold] + 1, sizes[fold] + 1
