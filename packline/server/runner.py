"""The child process of `packline serve` that registers the deployments and starts their runs.

It is a process of its own so that it and its runs form one process group, which can be ended as a whole.
"""

import asyncio
import json
import os
import signal
import socket

from packline.workers.child_processes import die_with_parent

_POLL_SECONDS = 1


def main(descriptor: str) -> None:
    signal.signal(signal.SIGHUP, lambda *_: os.killpg(0, signal.SIGKILL))
    die_with_parent(signal.SIGHUP)
    asyncio.run(_run(socket.socket(fileno=int(descriptor))))


async def _run(channel: socket.socket) -> None:
    """Read the plan, which comes once the server is up, and answer when it is registered."""
    from prefect.runner import Runner

    from packline.deployments.plan import PlannedDeployment
    from packline.deployments.register import register

    runner = Runner("packline", query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    with channel, channel.makefile() as lines:
        for fields in json.loads(lines.readline()):
            await register(runner, PlannedDeployment(**fields))
        channel.sendall(b"\n")
    await runner.start()
