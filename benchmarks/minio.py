"""A MinIO server on loopback, for a benchmark. The program is `minio` on the PATH; conda-forge has it."""

import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

BUCKET = "bench"


@contextmanager
def minio(folder: Path) -> Iterator[dict[str, str]]:
    """Yields the variables that lead a client to it."""
    if not shutil.which("minio"):
        raise SystemExit("This needs MinIO: put its program on the PATH.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (folder / BUCKET).mkdir(parents=True)
    password = secrets.token_hex(16)
    own = {
        "MINIO_ROOT_USER": "bench",
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    server = subprocess.Popen(
        ["minio", "server", "--quiet", "--address", address, folder], env=os.environ | own
    )
    try:
        while not _is_ready(address):
            if server.poll() is not None:
                raise SystemExit("MinIO did not start.")
            time.sleep(0.2)
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": "bench",
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }
    finally:
        server.terminate()
        server.wait()


def _is_ready(address: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{address}/minio/health/cluster", trust_env=False).is_success
    return False
