"""A real `packline serve`, and its API."""

import os
import ssl
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.processes import free_port, prefect_free_env, wait_for

BIN = Path(sys.executable).parent
_FINAL = {"COMPLETED", "FAILED", "CANCELLED", "CRASHED"}
# Spares each request the loading of certificates.
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Api:
    def __init__(self, url):
        self.url = url

    def call(self, method, path, body=None):
        login = tuple(os.environ.get("PREFECT_API_AUTH_STRING", "").split(":"))
        response = httpx.request(
            method,
            self.url + path,
            json=body,
            auth=login if len(login) == 2 else None,
            trust_env=False,
            timeout=60,
            verify=_NO_TLS,
        ).raise_for_status()
        return response.json() if response.content else None

    def deployment(self, name):
        return self.call("GET", f"/deployments/name/{name}")

    def start(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.call("POST", path, {"parameters": parameters})["id"]

    def run(self, run_id):
        return self.call("GET", f"/flow_runs/{run_id}")

    def runs(self, **filters):
        """The newest first."""
        return self.call("POST", "/flow_runs/filter", {"sort": "EXPECTED_START_TIME_DESC", **filters})

    def set_state(self, run_id, **state):
        self.call("POST", f"/flow_runs/{run_id}/set_state", {"state": state})

    def ended(self, run_id):
        """The run's final state."""
        return wait_for(lambda: (state := self.run(run_id)["state"])["type"] in _FINAL and state)

    def logs(self, run_id, **filters):
        body = {"logs": {"flow_run_id": {"any_": [run_id]}, **filters}}
        return [log["message"] for log in self.call("POST", "/logs/filter", body)]

    def final_logs(self, run_id):
        wait_for(lambda: any(line.startswith("Finished in state") for line in self.logs(run_id)))
        return self.logs(run_id)

    def artifacts(self, run_id):
        """By the first word of their keys. No run has two of a kind."""
        found = self.call("POST", "/artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run_id]}}})
        by_kind = {artifact["key"].partition("-")[0]: artifact for artifact in found}
        assert len(by_kind) == len(found)
        return by_kind


class Serve(Api):
    """Keeps its port and its history from one start to the next."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        super().__init__(f"{self.origin}/api")
        self.env = prefect_free_env(folder / "home", DO_NOT_TRACK="1")
        self.process = None

    def launch(self, *recipes, **env):
        command = [BIN / "packline", "serve", *recipes, "--port", str(self.port)]
        self.process = subprocess.Popen(
            command, cwd=self.folder, env=self.env | env, stderr=subprocess.PIPE, text=True
        )
        said = ""
        while "prefect deployment run" not in said:
            line = self.process.stderr.readline()
            assert line, said
            said += line
        assert f"export PREFECT_API_URL={self.url}\n" in said

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None
