"""A real Prefect server that starts quickly enough for a test suite."""

import asyncio
import contextlib
import gc
from pathlib import Path

from packline.server import full_server, prefect_internals, private_server
from packline.server.server_process import listen, server_process
from packline.workers.child_processes import die_with_parent


@contextlib.contextmanager
def running_server(home: Path):
    """Yield the API URL of a server that keeps its database in `home`.

    It has no UI and no scheduler. Task runs reach it as events, a moment after they happen.
    """
    home.mkdir(parents=True, exist_ok=True)
    env = private_server.environment("") | {
        "PREFECT_HOME": str(home.resolve()),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home.resolve()}/prefect.db",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT__SERVER_EPHEMERAL": "1",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        # Prefect rounds this down to whole seconds, and at 0 it keeps a core busy.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    with server_process("tests.support.server", listen(), env) as server:
        server.wait_until_ready()
        yield server.api_url


def main(descriptor):
    die_with_parent()
    gc.disable()
    asyncio.run(prefect_internals.create_tables())
    full_server.main(descriptor)
