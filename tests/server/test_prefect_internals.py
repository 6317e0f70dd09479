import os
import re
import subprocess
import sys
from pathlib import Path

import packline

PRIVATE = re.compile(
    r"prefect[\w.]*\.(_|server\b)|PREFECT__|\b_sync=|_block_document_id|serialize_parameters"
)


def test_one_module_has_all_of_prefects_private_names():
    folders = [path for path in Path(packline.__file__).parent.iterdir() if path.is_dir()]
    files = [
        *Path(packline.__file__).parent.glob("*.py"),
        *(f for path in folders for f in path.rglob("*.py")),
    ]
    assert [file.name for file in files if PRIVATE.search(file.read_text())] == ["prefect_internals.py"]


_READ_THEN_WRITE = """
import asyncio, sqlalchemy
from packline.server import prefect_internals
from prefect.server.database import provide_database_interface

async def read_then_write(pause):
    async with provide_database_interface().session_context(begin_transaction=True) as session:
        count = (await session.execute(sqlalchemy.text("SELECT count(*) FROM numbers"))).scalar()
        await asyncio.sleep(pause)
        await session.execute(sqlalchemy.text(f"INSERT INTO numbers VALUES ({count})"))

async def main():
    prefect_internals._lock_before_reading()
    async with provide_database_interface().session_context(begin_transaction=True) as session:
        await session.execute(sqlalchemy.text("CREATE TABLE numbers (number INTEGER UNIQUE)"))
    await asyncio.gather(read_then_write(0.3), read_then_write(0.1))

asyncio.run(main())
"""


def test_two_of_the_servers_transactions_that_read_and_then_write_both_succeed(tmp_path):
    env = os.environ | {
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{tmp_path}/prefect.db"
    }
    done = subprocess.run([sys.executable, "-c", _READ_THEN_WRITE], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
