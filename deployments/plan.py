"""Which deployments `packline serve` offers, worked out and checked before anything starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packline.core.errors import UsageError
from packline.core.recipe.loading import load_recipe, shipped_recipes


@dataclass(frozen=True, slots=True)
class PlannedDeployment:
    """One deployment of the flow `flow`. `recipe` is a shipped recipe's name or a full path."""

    flow: str
    name: str
    recipe: str | None = None
    cron: str | None = None
    timezone: str | None = None


def plan_deployments(recipes: Sequence[Path]) -> list[PlannedDeployment]:
    """One for each shipped recipe and each of `recipes`, `pack` with no recipe, `check` and `audit`.

    A user's recipe takes the place of the shipped one with its name: it is most likely an edited copy.
    """
    shipped = {f"pack-{name}": PlannedDeployment("pack", f"pack-{name}", name) for name in shipped_recipes()}
    own: dict[str, PlannedDeployment] = {}
    for path in recipes:
        planned = _plan_recipe(path)
        other = own.setdefault(planned.name, planned)
        if other != planned:
            raise UsageError(
                f"{other.recipe} and {planned.recipe} would both be served as {planned.name}: rename one."
            )
    return [
        *(shipped | own).values(),
        *(PlannedDeployment(name, name) for name in ("pack", "check", "audit")),
    ]


def _plan_recipe(path: Path) -> PlannedDeployment:
    recipe = load_recipe(str(path), {})
    path = path.expanduser()
    # Links stay unresolved, so that pointing one at another file changes what the next run packs.
    where = str(path.absolute()) if path.is_file() else str(path)
    name = "pack-" + re.sub(r"[^\w-]+", "-", path.stem)
    if recipe.schedule is None:
        return PlannedDeployment("pack", name, where)
    if recipe.source.path is None:
        raise UsageError(f"{path} has a schedule but nothing to pack: set source.path in it.")
    _check_schedule(path, recipe.schedule.cron, recipe.schedule.timezone)
    return PlannedDeployment("pack", name, where, recipe.schedule.cron, recipe.schedule.timezone)


def _check_schedule(path: Path, cron: str, timezone: str | None) -> None:
    from prefect.client.schemas.schedules import CronSchedule

    try:
        CronSchedule(cron=cron)
    except ValueError:
        raise UsageError(
            f"schedule.cron in {path} is {cron!r}, which is no cron expression: "
            "write minute, hour, day, month and weekday, as in '0 3 * * *'."
        ) from None
    try:
        CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise UsageError(
            f"schedule.timezone in {path} is {timezone!r}, which is no time zone: "
            "write a name such as UTC or Europe/Paris."
        ) from None
