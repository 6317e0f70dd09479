import contextlib
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import lmdb
import pytest
import yaml

from packline.deployments.plan import Planned, plan_deployments
from packline.errors import UsageError
from packline.recipe.loading import shipped_recipes
from packline.sample import write_coco
from tests.service.processes import all_end, descendants, free_port, prefect_free_env

BIN = Path(sys.executable).parent


def write_recipe(path, **schedule):
    path.parent.mkdir(exist_ok=True)
    recipe = {"source": {"path": "coco"}} | ({"schedule": schedule} if schedule else {})
    path.write_text(yaml.safe_dump(recipe))
    return path


@contextlib.contextmanager
def serving(folder, port, env):
    command = [BIN / "packline", "serve", "nightly.yaml", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as serve:
        try:
            said = ""
            while "prefect deployment run" not in said:
                line = serve.stderr.readline()
                assert line, said
                said += line
            assert f"export PREFECT_API_URL=http://127.0.0.1:{port}/api\n" in said
            yield serve
        finally:
            serve.kill()


def test_serve_packs_on_request_and_keeps_schedules_over_a_restart(tmp_path):
    write_coco(tmp_path / "coco")
    write_recipe(tmp_path / "nightly.yaml", cron="0 3 29 2 *", timezone="Europe/Paris")
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    env = prefect_free_env(tmp_path / "home", DO_NOT_TRACK="1")
    exported = env | {"PREFECT_API_URL": url}

    def call(method, path, body=None):
        return httpx.request(method, url + path, json=body, trust_env=False, timeout=60).raise_for_status()

    def nightly():
        return call("GET", "/deployments/name/pack/pack-nightly").json()

    with serving(tmp_path, port, env) as serve:
        # Run from another folder: paths belong to the serving process.
        command = "deployment run pack/pack-coco -p source=coco -p output=out --watch --watch-interval 1"
        subprocess.run([BIN / "prefect", *command.split()], env=exported, cwd=tmp_path / "home", check=True)
        for split, count in {"train": 24, "valid": 8}.items():
            with lmdb.open(str(tmp_path / "out" / split), readonly=True, lock=False) as store:
                with store.begin() as transaction:
                    values = list(transaction.cursor().iternext(keys=False))
                assert sum(value.startswith(b"\xff\xd8") for value in values) == count

        assert "<html" in httpx.get(url.removesuffix("api"), trust_env=False, follow_redirects=True).text
        assert call("GET", "/deployments/name/check/check").json()["entrypoint"]
        assert [each["schedule"]["timezone"] for each in nightly()["schedules"]] == ["Europe/Paris"]
        path = f"/deployments/{nightly()['id']}"
        call("POST", f"{path}/schedules", [{"schedule": {"cron": "0 4 29 2 *"}, "active": True}])
        call("PATCH", path, {"parameters": {"output": "elsewhere"}})

        started = descendants(serve.pid)
        serve.send_signal(signal.SIGINT)
        assert (serve.stderr.read(), serve.wait()) == ("", 0)
        assert all_end(started)

    write_recipe(tmp_path / "nightly.yaml")
    with serving(tmp_path, port, exported) as serve:
        deployment = nightly()
        schedules = [(each["schedule"]["cron"], each["active"]) for each in deployment["schedules"]]
        assert schedules == [("0 4 29 2 *", True)] and not deployment["paused"]
        assert deployment["parameters"] == {"output": "elsewhere", "recipe": str(tmp_path / "nightly.yaml")}

        started = descendants(serve.pid)
        serve.kill()
        assert started and all_end(started)


def test_a_taken_port_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [BIN / "packline", "serve", "--port", str(port)]
        result = subprocess.run(command, env=prefect_free_env(tmp_path), capture_output=True, text=True)
    assert result.returncode == 2
    assert f"Port {port} is taken" in result.stderr and "Traceback" not in result.stderr


def test_every_shipped_recipe_is_served_unless_the_user_has_one_of_that_name(tmp_path):
    own = write_recipe(tmp_path / "coco.yaml")
    plan = {planned.name: planned for planned in plan_deployments([own, own])}
    assert plan.keys() == {f"pack-{name}" for name in shipped_recipes()} | {"check"}
    assert plan["pack-coco"] == Planned("pack", "pack-coco", str(own))


def test_two_recipes_of_one_name_are_refused(tmp_path):
    with pytest.raises(UsageError, match="both be served as pack-my-set"):
        plan_deployments([write_recipe(tmp_path / "a/my set.yaml"), write_recipe(tmp_path / "my-set.yml")])


@pytest.mark.parametrize(
    ("schedule", "named"),
    [
        ({"cron": "0 25 * * *"}, "schedule.cron"),
        ({"cron": "0 3 * * *", "timezone": "Mars"}, "schedule.timezone"),
    ],
)
def test_a_bad_schedule_is_refused(tmp_path, schedule, named):
    with pytest.raises(UsageError, match=named):
        plan_deployments([write_recipe(tmp_path / "mine.yaml", **schedule)])
