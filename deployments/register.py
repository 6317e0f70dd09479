"""Registers a planned deployment, keeping what people have set on it in the UI."""

import importlib
from importlib.metadata import version
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import DeploymentSchedule
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from packline.deployments.plan import PlannedDeployment

# Tells the recipe's schedule from those made in the UI.
_RECIPE_SLUG = "recipe"
_LEFT_TO_THE_UI = {"schedules", "tags", "concurrency_limit", "concurrency_options", "job_variables"}


async def register(runner: Runner, planned: PlannedDeployment) -> None:
    async with get_client() as client:
        try:
            existing = await client.read_deployment_by_name(f"{planned.flow}/{planned.name}")
        except ObjectNotFound:
            existing = None
        deployment_id = await runner.aadd_deployment(_deployment(planned, existing))
        await _follow_recipe_schedule(client, deployment_id, planned, existing.schedules if existing else [])


def _deployment(planned: PlannedDeployment, existing: DeploymentResponse | None) -> RunnerDeployment:
    flow: Flow[..., Any] = getattr(importlib.import_module(f"packline.flows.{planned.flow}"), planned.flow)
    parameters = dict(existing.parameters) if existing else {}
    description = None
    if planned.recipe is not None:
        parameters["recipe"] = planned.recipe
        description = f"Packs images into a verified store with the recipe `{planned.recipe}`."
    deployment = RunnerDeployment.from_flow(
        flow,
        planned.name,
        description=description,
        parameters=parameters,
        paused=bool(existing and existing.paused),
        version=version("packline"),
        # A file path would be relative to this working directory, and Prefect would copy that folder.
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    # An update sends only the fields that count as set.
    deployment.model_fields_set.difference_update(_LEFT_TO_THE_UI)
    return deployment


async def _follow_recipe_schedule(
    client: PrefectClient,
    deployment_id: UUID,
    planned: PlannedDeployment,
    schedules: list[DeploymentSchedule],
) -> None:
    current = next((schedule for schedule in schedules if schedule.slug == _RECIPE_SLUG), None)
    if planned.cron is None:
        if current is not None:
            await client.delete_deployment_schedule(deployment_id, current.id)
        return
    wanted = CronSchedule(cron=planned.cron, timezone=planned.timezone)
    if current is None:
        await client.create_deployment_schedules(
            deployment_id, [DeploymentScheduleCreate(schedule=wanted, slug=_RECIPE_SLUG)]
        )
    elif current.schedule != wanted:
        await client.update_deployment_schedule(deployment_id, current.id, schedule=wanted)
