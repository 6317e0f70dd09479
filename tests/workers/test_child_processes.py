import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from packline.core.errors import UsageError
from packline.workers.child_processes import Child, spawn
from tests.support.processes import all_end

PARENT = """
import sys, time
from packline.workers.child_processes import spawn
print(spawn([sys.executable, "-c", sys.argv[1]]).pid, flush=True)
time.sleep(600)
"""
TIED = "from packline.workers.child_processes import die_with_parent; die_with_parent(); print('tied', flush=True)\n"
# Only Linux can end a process that never lets go of the GIL.
STUCK = "import ctypes; ctypes.PyDLL(None).sleep(600)"
ASLEEP = "import time; time.sleep(600)"
ORPHANED_FIRST = """
import os, time
parent = os.getppid()
print('waiting', flush=True)
while os.getppid() == parent:
    time.sleep(0.01)
"""


@pytest.mark.parametrize(
    "child",
    [
        TIED + (STUCK if sys.platform == "linux" else ASLEEP),
        "import ctypes, sys; sys.platform = 'darwin'\n" + TIED + ASLEEP,
        ORPHANED_FIRST + TIED + ASLEEP,
    ],
    ids=["stuck in C", "with no help from the kernel", "orphaned before it ties itself"],
)
def test_a_child_ends_when_its_parent_is_killed(child):
    with subprocess.Popen([sys.executable, "-c", PARENT, child], stdout=subprocess.PIPE, text=True) as parent:
        pid = int(min(parent.stdout.readline(), parent.stdout.readline()))  # digits sort first
        parent.kill()
        assert all_end({pid})


def test_a_child_outlives_the_thread_that_started_it_and_has_its_own_session():
    code = TIED + "import os; print(input(), os.getsid(0) == os.getpid())"
    with ThreadPoolExecutor(1) as thread:
        child = thread.submit(
            spawn, [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ).result()
        assert child.stdout.readline() == "tied\n"
    assert child.communicate("alive\n")[0] == "alive True\n"


def test_a_failed_start_raises_in_the_caller(tmp_path):
    with pytest.raises(FileNotFoundError):
        spawn([tmp_path / "absent"])


def test_a_child_that_fails_is_reported_by_the_first_line_of_its_error(tmp_path):
    code = "def main(word): print('noise' * 999); raise ExceptionGroup('', [OSError(word + '\\nmore')])"
    (tmp_path / "failing.py").write_text(code)
    child = Child(
        "failing", [], {**os.environ, "PYTHONPATH": str(tmp_path), "PYTHONUNBUFFERED": "1"}, ["full"]
    )
    child.process.wait()
    with pytest.raises(UsageError, match=r"^It stopped: full$"):
        child.check_alive("It")
