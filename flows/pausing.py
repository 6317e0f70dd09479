"""The UI's Pause button. Prefect only marks the run as paused, and leaves the waiting to the flow."""

import time

from prefect import get_client
from prefect.runtime import flow_run
from prefect.states import Paused

_POLL_SECONDS = 1


def is_paused() -> bool:
    with get_client(sync_client=True) as client:
        state = client.read_flow_run(flow_run.id).state
        is_paused_now = bool(state and state.is_paused())
        # The server would fail the run when that time is up.
        if state and is_paused_now and state.state_details.pause_timeout:
            client.set_flow_run_state(flow_run.id, Paused(), force=True)
    return is_paused_now


def wait_while_paused() -> None:
    while is_paused():
        time.sleep(_POLL_SECONDS)
