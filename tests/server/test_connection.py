import contextlib
import http.server
import json
import subprocess
import sys
import threading

import httpx
import pytest

from packline.core.errors import UsageError
from packline.server.connection import connect
from tests.support.processes import all_end, descendants, free_port, prefect_free_env, wait_for

FLOWS = """
import json, logging, os, pathlib, sys
from packline.server.connection import connect

def run():
    from prefect import flow, get_run_logger, task
    from prefect.artifacts import create_markdown_artifact
    from prefect.cache_policies import INPUTS
    from prefect.settings import get_current_settings

    @task(persist_result=True, result_storage=pathlib.Path("cache"), cache_policy=INPUTS)
    def invert(number):
        return 1 / number

    @flow
    def inverting(number):
        get_run_logger().warning("inverting")
        create_markdown_artifact("# Inverted")
        with connect():
            return invert(number), get_current_settings().api.url

    assert inverting(0, return_state=True).is_failed()
    return inverting(4)
"""


def python(code, tmp_path, **env):
    return subprocess.Popen(
        [sys.executable, "-c", FLOWS + code],
        env=prefect_free_env(tmp_path / "home", **env),
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@contextlib.contextmanager
def answering(status):
    """The address of a web server that gives every request one answer."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()

        do_POST = do_CONNECT = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_private_servers_run_flows_silently_behind_a_proxy_and_leave_no_trace(tmp_path):
    code = """
logging.basicConfig(level=logging.WARNING)
before = dict(os.environ)
results = []
for _ in range(2):
    with connect():
        results.append(run())
from prefect.settings import get_current_settings
print(json.dumps([results, dict(os.environ) == before, get_current_settings().api.url]))
"""
    with answering(502) as proxy:
        proxies = dict.fromkeys(["http_proxy", "https_proxy"], f"http://{proxy}")
        out, err = python(code, tmp_path, **proxies, no_proxy="", NO_PROXY="").communicate()
    assert err == ""
    results, same_environment, url_after = json.loads(out)
    assert [value for value, _ in results] == [0.25, 0.25]
    assert all(url.startswith("http://127.0.0.1:") for _, url in results)
    assert same_environment and url_after is None
    assert not list(tmp_path.rglob("*.db"))


def test_the_private_server_ends_with_a_killed_parent(tmp_path):
    with python("with connect(): print(flush=True); input()", tmp_path) as parent:
        parent.stdout.readline()
        children = descendants(parent.pid)
        parent.kill()
    assert children and all_end(children)


def test_the_server_of_the_users_profile_gets_the_runs_and_their_logs(tmp_path, recording_server_url):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/profiles.toml").write_text(
        f'active="a"\n[profiles.a]\nPREFECT_API_URL="{recording_server_url}"'
    )
    out, err = python("with connect(): print(json.dumps(run()))", tmp_path).communicate()
    assert (json.loads(out), err) == ([0.25, recording_server_url], "")

    def read(kind, field, body):
        rows = httpx.post(
            f"{recording_server_url}/{kind}/filter", json=body, trust_env=False, timeout=60
        ).json()
        return sorted(row[field] for row in rows)

    ours = {"flows": {"name": {"any_": ["inverting"]}}}
    assert read("flow_runs", "state_type", ours) == ["COMPLETED", "FAILED"]
    assert "inverting" in read(
        "logs", "message", {"logs": {"flow_run_id": {"any_": read("flow_runs", "id", ours)}}}
    )
    assert wait_for(lambda: read("task_runs", "state_type", ours) == ["COMPLETED", "FAILED"])


@pytest.mark.parametrize(
    ("status", "fix"),
    [(None, "start it"), (401, "PREFECT_API_KEY"), (404, "ends in /api"), (429, "busy"), (503, "its log")],
)
def test_a_server_that_does_not_answer_is_named_without_its_password(status, fix):
    from prefect.settings import temporary_settings

    with (
        answering(status) if status else contextlib.nullcontext(f"127.0.0.1:{free_port()}") as address,
        temporary_settings({"api.url": f"http://ann:hunter2@{address}/api"}),
        pytest.raises(UsageError) as caught,
        connect(),
    ):
        pass
    assert f"http://{address}/api" in str(caught.value) and fix in str(caught.value)
    assert "hunter2" not in str(caught.value)
