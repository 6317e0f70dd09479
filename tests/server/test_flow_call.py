"""A pack whose Prefect server is busy, dies or is broken, and one inside the user's own task."""

import contextlib
import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import pytest

import packline
from packline.core.progress import ProgressListener, report_progress_to
from packline.server import connection
from packline.server.settings import override_settings
from tests.support.commands import cli, succeeds
from tests.support.data import write_photos
from tests.support.processes import all_end, descendants, prefect_free_env, wait_for
from tests.support.runs import cached_results
from tests.support.served import Api
from tests.support.spying import WAITS

BUSY = b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 0\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class _Pipe(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with contextlib.suppress(OSError), socket.create_connection(relay.target) as server:
            other = {self.request: server, server: self.request}
            while True:
                ready = select.select(list(other), [], [])[0][0]
                data = ready.recv(1 << 16)
                if not data or relay.dead:
                    return
                if relay.delays and data.startswith(b"POST "):
                    time.sleep(relay.delays.pop())
                request = data.partition(b" HTTP/")[0]
                if relay.busy and data.startswith(b"POST ") and request not in relay.refused:
                    relay.refused.add(request)
                    self.request.sendall(BUSY)
                    self.request.recv(1 << 16)  # its body, or closing would reset the connection
                    return
                other[ready].sendall(data)


@contextlib.contextmanager
def relayed(url, *, busy=False):
    """Stands between this process and the server. A busy one answers the first POST to each path with 429."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Pipe) as relay:
        relay.daemon_threads, relay.target = True, ("127.0.0.1", urlsplit(url).port)
        relay.busy, relay.dead, relay.refused, relay.delays = busy, False, set(), []
        threading.Thread(target=relay.serve_forever, args=(0.01,)).start()
        try:
            with override_settings({"api.url": f"http://127.0.0.1:{relay.server_address[1]}/api"}):
                yield relay
        finally:
            relay.shutdown()


def at_stage(name, act):
    listener = ProgressListener()
    listener.begin = lambda stage, total=None: stage == name and act()
    return report_progress_to(listener)


def test_a_429_is_tried_again(server, tmp_path):
    with relayed(server, busy=True) as relay:
        report = packline.pack(write_photos(tmp_path / "photos", 2), output=tmp_path / "busy")
    assert report["ok"] and not report["warnings"]
    assert {b"POST /api/flows/filter", b"POST /api/artifacts/"} <= relay.refused
    (run,) = Api(server).runs(flow_runs={"name": {"like_": f"{tmp_path.name}/busy"}})
    assert run["state_type"] == "COMPLETED" and "summary" in Api(server).artifacts(run["id"])


def test_a_slow_server_is_waited_for(server, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_SILENCE_SECONDS", 0.2)
    source = write_photos(tmp_path / "photos", 2)
    with relayed(server) as relay:
        relay.delays += [0.6] * 4
        outcome = cli("pack", source, "-o", tmp_path / "out")
    assert outcome.status == 0 and not outcome.report["warnings"] and "is slow to answer" in outcome.said


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_pack_gives_its_own_outcome_when_the_server_dies(server, tmp_path, monkeypatch, is_sound):
    monkeypatch.setattr(connection, "_SILENCE_SECONDS", 1)
    source = write_photos(tmp_path / "photos", 2)
    with relayed(server) as relay, at_stage("resize", lambda: setattr(relay, "dead", True)):
        if is_sound:
            (warning,) = packline.pack(source, output=tmp_path / "out")["warnings"]
            assert "stopped answering, so it may still show this run as Running" in warning
            assert succeeds("verify", tmp_path / "out")["splits"]["train"]["records"] == 2
        else:
            (source / "bad.jpg").write_bytes(b"junk")
            with pytest.raises(packline.DataError, match="Rejected 1 item"):
                packline.pack(source, output=tmp_path / "out", overrides={"run.max_rejects": 0})


def test_a_pack_outlasts_its_private_server(tmp_path):
    def kill_server():
        for pid in descendants(os.getpid()) - before:
            command = subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True).stdout
            if b"private_server" in command:
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)

    before, killed = descendants(os.getpid()), []
    with at_stage("resize", kill_server):
        report = packline.pack(write_photos(tmp_path / "photos", 2), output=tmp_path / "out")
    assert killed and report["ok"] and not report["warnings"]


def test_a_private_server_that_cannot_start_is_named(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'packline.server.private_server' in sys.argv:\n"
        "    sys.modules['prefect.server.exceptions'] = None\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(packline.UsageError, match=r"prefect\.server\.exceptions"):
        packline.pack(write_photos(tmp_path / "photos", 2), output=tmp_path / "out")


IN_A_TASK = """
import json, sys, packline
from prefect import flow, get_run_logger, task

@task
def packing():
    return packline.pack("photos", output="out", overrides=json.loads(sys.argv[1]))

@flow
def mine():
    future = packing.submit()
    input()
    get_run_logger().info("meanwhile")
    future.wait()

mine()
"""


def test_a_pack_that_is_killed_inside_the_users_task_resumes_and_hides_no_log_of_theirs(
    server, spy, tmp_path
):
    last = max(write_photos(tmp_path / "photos", 48).iterdir())
    last.write_bytes(last.read_bytes() + WAITS)
    overrides = {"resize.size": 1000, "resize.mode": "short_edge", "run.workers": 2}  # short chunks
    log, login = (
        tmp_path / "log",
        {key: os.environ[key] for key in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")},
    )
    with (
        log.open("w") as console,
        subprocess.Popen(
            [sys.executable, "-c", IN_A_TASK, json.dumps(overrides)],
            cwd=tmp_path,
            env=prefect_free_env(tmp_path / "home", **login, DO_NOT_TRACK="1"),
            stdin=subprocess.PIPE,
            stderr=console,
        ) as program,
    ):
        try:
            wait_for(lambda: spy.waiting_workers() and cached_results(tmp_path / "out", "serialize"))
            os.write(program.stdin.fileno(), b"\n")
            wait_for(lambda: "meanwhile" in log.read_text())
        finally:
            workers = descendants(program.pid)
            program.kill()
    assert all_end(workers) and "Stage resize" not in log.read_text()

    decoded = set(spy.take_decodes())
    spy.release()
    report = packline.pack(tmp_path / "photos", output=tmp_path / "out", overrides=overrides)
    assert report["splits"]["train"]["records"] == 48 and decoded - set(spy.take_decodes())
