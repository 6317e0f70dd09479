import fcntl
import hashlib
import json
import logging
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect
from prefect.workers.process import ProcessWorker

from packline import deployments
from packline.cli.demo_data import write_coco
from packline.core.errors import UsageError
from packline.core.recipe.loading import shipped_recipes
from packline.deployments.plan import PlannedDeployment, plan_deployments
from tests.support.browser import browsing
from tests.support.commands import succeeds
from tests.support.data import lmdb_entries, photo, pixels_of, write_photos
from tests.support.local_cluster import local_cluster
from tests.support.processes import all_end, descendants, prefect_free_env, wait_for
from tests.support.served import BIN, Serve
from tests.support.spying import WAITS, Spy


def write_recipe(path, **schedule):
    path.parent.mkdir(exist_ok=True)
    recipe = {"source": {"path": "coco"}} | ({"schedule": schedule} if schedule else {})
    path.write_text(yaml.safe_dump(recipe))
    return path


def sha1(path):
    return hashlib.sha1(path.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def shared_serve(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        spy = Spy(tmp_path_factory.mktemp("spy"), patch)
        serve = Serve(tmp_path_factory.mktemp("serve"))
    serve.spy = spy
    yield serve
    serve.kill()


@pytest.fixture
def serve(shared_serve):
    if not shared_serve.process:
        write_recipe(shared_serve.folder / "nightly.yaml", cron="0 3 29 2 *", timezone="Europe/Paris")
        shared_serve.launch("nightly.yaml")
    shared_serve.spy.take_decodes()
    return shared_serve


def add_coco_images(folder, ids):
    path = folder / "annotations/captions_train2017.json"
    notes = json.loads(path.read_text())
    files = [folder / "train2017" / f"{number:012}.jpg" for number in ids]
    for number, file in zip(ids, files, strict=True):
        file.write_bytes(photo(number))
        notes["images"].append({"id": number, "file_name": file.name})
        notes["annotations"].append({"id": 10_000 + number, "image_id": number, "caption": "a new one"})
    path.write_text(json.dumps(notes))
    return files


def test_the_ui_starts_a_run_and_schedules_one_that_decodes_only_what_is_new(serve):
    # Relative paths belong to the serving process. Neither Prefect's templates nor a glob may touch these.
    source, output = "{{x}} [a]/coco", "packed/{{y}} [b]"
    write_coco(serve.folder / source)
    deployment = serve.deployment("pack/pack-coco")["id"]

    def fill_parameters():
        page.get_by_role("textbox", name="source").fill(source)
        page.get_by_role("textbox", name="output").fill(output)
        page.locator(".cm-content").click()
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text('{"resize.size": 32}')
        page.wait_for_timeout(500)  # the editor reports a change a moment later

    with browsing(serve.origin) as page:
        page.goto(f"/v2/deployments/deployment/{deployment}/run")
        expect(page.get_by_text("Recipe keys and their values")).to_be_visible()
        fill_parameters()
        with page.expect_response("**/create_flow_run") as created:
            page.get_by_role("button", name="Submit").click()
        first = created.value.json()["id"]
        page.goto(f"/v2/deployments/deployment/{deployment}")
        page.get_by_role("button", name="Schedule", exact=True).click()
        page.get_by_role("textbox", name="Value").fill("15")
        page.get_by_role("combobox", name="Interval").click()
        page.get_by_role("option", name="Seconds").click()
        fill_parameters()

        assert serve.ended(first)["type"] == "COMPLETED"
        assert len(serve.spy.take_decodes()) == 32
        added = add_coco_images(serve.folder / source, [50, 51])
        page.get_by_role("button", name="Save").click()

        def begun():
            runs = serve.runs(flow_runs={"tags": {"all_": ["auto-scheduled"]}})
            return [run["id"] for run in runs if run["state_type"] != "SCHEDULED"]

        page.wait_for_selector("[role=dialog]", state="detached")
        wait_for(begun)
        (schedule,) = serve.deployment("pack/pack-coco")["schedules"]
        serve.call("DELETE", f"/deployments/{deployment}/schedules/{schedule['id']}")
        assert {serve.ended(run)["type"] for run in begun()} == {"COMPLETED"}
        assert sorted(serve.spy.take_decodes()) == sorted(map(sha1, added))
        scheduled = begun()[-1]
        assert serve.run(scheduled)["parameters"]["recipe"] == "coco"

        page.goto(f"/v2/runs/flow-run/{scheduled}?tab=Artifacts")
        expect(page.get_by_text(f"{output} (").first).to_be_visible()
        expect(page.get_by_role("link", name="progress-y-b")).to_contain_text("done")
        page.get_by_role("link", name="summary-y-b").click()
        expect(page.get_by_test_id("markdown-display").get_by_text("train: 26 records")).to_be_visible()

    values = lmdb_entries(serve.folder / output / "train").values()
    assert [min(pixels_of(value).shape[:2]) for value in values if value[:2] == b"\xff\xd8"] == [32] * 26
    assert serve.artifacts(first)["summary"]["key"] == serve.artifacts(scheduled)["summary"]["key"]


def test_cancel_stops_the_work_retry_resumes_it_and_another_run_waits_its_turn(serve, tmp_path):
    files = sorted(write_photos(tmp_path / "photos", 48).iterdir())
    files[-1].write_bytes(files[-1].read_bytes() + WAITS)
    # A large size makes the chunks short.
    overrides = {"resize.size": 1000, "run.workers": 2}
    parameters = {"source": str(tmp_path / "photos"), "output": str(tmp_path / "out"), "overrides": overrides}
    idle = descendants(serve.process.pid)
    run = serve.start("pack/pack-nightly", **parameters)

    def finished_items():
        description = serve.artifacts(run).get("progress", {}).get("description", "")
        return sum(map(int, re.findall(r"resize `: (\d+) of 48", description)))

    stuck = set(wait_for(serve.spy.waiting_workers))
    finished = {sha1(file) for file in files[: wait_for(finished_items)]}
    working = descendants(serve.process.pid) - idle
    serve.set_state(run, type="CANCELLING")
    assert serve.ended(run)["type"] == "CANCELLED"
    assert stuck <= working and all_end(working)
    assert "Finished work is kept" in serve.artifacts(run)["summary"]["data"]
    with (tmp_path / "out/.work/packline.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert finished <= set(serve.spy.take_decodes())
    name = serve.run(run)["name"]

    serve.set_state(run, type="SCHEDULED", name="AwaitingRetry")
    wait_for(lambda: serve.run(run)["state_type"] == "RUNNING")
    second = serve.start("pack/pack-nightly", **parameters)
    wait_for(lambda: "Waiting for another run on this output." in serve.logs(second))
    serve.spy.release()
    assert [serve.ended(each)["type"] for each in (run, second)] == ["COMPLETED"] * 2
    decodes = serve.spy.take_decodes()
    assert sha1(files[-1]) in decodes and len(set(decodes)) == len(decodes) and finished.isdisjoint(decodes)
    assert any("0 processed, 48 reused" in line for line in serve.final_logs(second))
    assert serve.run(run)["name"] == name and "Traceback" not in str(serve.logs(run))


def test_a_run_with_no_recipe_is_paused_and_resumed_and_its_page_says_what_it_did(serve):
    files = sorted(write_photos(serve.folder / "holiday", 4).iterdir())
    files[0].write_bytes(photo(9, (20, 20)))
    files[-1].write_bytes(files[-1].read_bytes() + WAITS)
    serve.spy.hold()
    run = serve.start("pack/pack", source="holiday", overrides={"resize.size": 16, "filter.min_size": 30})
    wait_for(serve.spy.waiting_workers)
    serve.set_state(run, type="PAUSED")
    serve.spy.release()
    wait_for(lambda: "Paused. Resume the run to go on." in serve.logs(run))
    serve.call("POST", f"/flow_runs/{run}/resume")
    assert serve.ended(run)["type"] == "COMPLETED"
    for said in (serve.artifacts(run)["summary"]["data"], str(serve.final_logs(run))):
        assert all(words in said for words in ("packed/holiday", "cover to 16 px", "min_size"))


def test_a_failed_run_gives_its_reason_with_no_traceback_or_password(serve):
    source = f"http://ann:hunter2@127.0.0.1:{serve.port}/photos"
    command = f"deployment run pack/pack-coco -p recipe={source}.yaml --flow-run-name doomed"
    env = serve.env | {"PREFECT_API_URL": serve.url}
    idle = descendants(serve.process.pid)
    subprocess.run([BIN / "prefect", *command.split()], env=env, check=True)
    (run,) = serve.runs(flow_runs={"name": {"like_": "doomed"}})
    state = serve.ended(run["id"])
    assert state["type"] == "FAILED" and "holds a user name or password" in state["message"]
    assert all_end(descendants(serve.process.pid) - idle)
    told = [state["message"], serve.final_logs(run["id"]), serve.artifacts(run["id"])["summary"]]
    assert not re.search("hunter2|Traceback", str(told))


def test_500_writes_succeed_with_no_second_try(serve):
    deployment = serve.deployment("check/check")["id"]
    path = f"/deployments/{deployment}"

    def write(number):
        """Each of these reads before it writes."""
        (schedule,) = serve.call(
            "POST", f"{path}/schedules", [{"schedule": {"cron": "0 4 29 2 *"}, "active": False}]
        )
        serve.call("PATCH", f"{path}/schedules/{schedule['id']}", {"schedule": {"cron": "0 5 29 2 *"}})
        serve.call("DELETE", f"{path}/schedules/{schedule['id']}")
        serve.call("PATCH", path, {"description": f"Number {number}"})
        serve.call("POST", f"{path}/create_flow_run", {"state": {"type": "COMPLETED"}, "tags": ["written"]})

    # Two writers meet each other far more often than one meets the runner's poll.
    with ThreadPoolExecutor(2) as writers:
        list(writers.map(write, range(100)))
    assert serve.call("POST", "/flow_runs/count", {"flow_runs": {"tags": {"all_": ["written"]}}}) == 100
    assert serve.deployment("check/check")["schedules"] == []


def test_a_run_from_the_form_is_advised_in_its_words_and_a_retry_shows_its_artifacts_once(serve, tmp_path):
    source = write_photos(tmp_path / "use --overwrite", 2)
    (source / "a --size 8.jpg").write_bytes(b"junk")
    run = serve.start(
        "pack/pack-photos",
        source=f" {source}\n",
        output=f"{tmp_path}/out \n",
        overrides={"run.max_rejects": 0},
    )
    message = serve.ended(run)["message"]
    assert "raise run.max_rejects in overrides" in message and "a --size 8.jpg" in message
    assert "--max-rejects" not in str([serve.final_logs(run), serve.artifacts(run)])
    assert serve.logs(run, level={"ge_": logging.ERROR}) == [message]
    assert f" {tmp_path}/out/report.html " in serve.artifacts(run)["summary"]["data"]

    (source / "a --size 8.jpg").unlink()
    serve.set_state(run, type="SCHEDULED", name="AwaitingRetry")
    assert serve.ended(run)["type"] == "COMPLETED"
    assert serve.artifacts(run).keys() == {"progress", "summary"}


def test_watch_shows_why_a_run_with_no_parameters_failed(serve):
    command = [BIN / "prefect", "deployment", "run", "pack/pack-coco", "--watch"]
    env = serve.env | {"PREFECT_API_URL": serve.url, "COLUMNS": "1000"}
    watched = subprocess.run(command, env=env, capture_output=True, text=True)
    assert watched.returncode == 1 and "There is no source at" in watched.stdout


def test_a_work_pool_packs_on_a_dask_cluster_into_a_bucket(serve, s3, tmp_path):
    write_coco(tmp_path / "coco")
    shutil.copy(Path(deployments.__file__).with_name("prefect.yaml"), tmp_path)
    env = prefect_free_env(serve.folder / "home", PREFECT_API_URL=serve.url, DO_NOT_TRACK="1")

    def prefect(command):
        subprocess.run([BIN / "prefect", "--no-prompt", *command.split()], env=env, cwd=tmp_path, check=True)

    # `prefect work-pool create` would have the server ask the internet for the types of worker.
    template = ProcessWorker.get_default_base_job_template()
    serve.call("POST", "/work_pools/", {"name": "packline", "type": "process", "base_job_template": template})
    try:
        prefect("deploy --all --prefect-file prefect.yaml")
        with pytest.MonkeyPatch.context() as patch:
            on_cluster = Spy(tmp_path, patch)
            with local_cluster(tmp_path, 1) as cluster:
                overrides = {
                    "resize.size": 32,
                    "run.cluster": cluster.address,
                    "run.work_dir": f"{tmp_path}/work",
                }
                paths = {"source": f"{tmp_path}/coco", "output": f"{s3.url}/coco"}
                run = serve.start("pack/pool-coco", **paths, overrides=overrides)
                prefect("worker start --pool packline --run-once")
        assert serve.ended(run)["type"] == "COMPLETED", serve.logs(run)
        assert serve.run(run)["work_pool_name"] == "packline"
        # Only the cluster's processes are watched by this spy.
        assert len(on_cluster.take_decodes()) == 32
        splits = succeeds("verify", f"{s3.url}/coco", "--deep")["splits"]
        assert sum(split["records"] for split in splits.values()) == 32
        assert f"{s3.url}/coco/report.html" in serve.artifacts(run)["summary"]["data"] and s3.get(
            "coco/report.html"
        )
    finally:
        for name in ("pack/pool-coco", "check/pool-check", "audit/pool-audit"):
            serve.call("DELETE", f"/deployments/{serve.deployment(name)['id']}")


def test_serve_offers_every_recipe_stops_cleanly_and_keeps_schedules_over_a_restart(serve):
    served = {deployment["name"] for deployment in serve.call("POST", "/deployments/filter")}
    assert served == {f"pack-{name}" for name in [*shipped_recipes(), "nightly"]} | {"pack", "check", "audit"}
    nightly = serve.deployment("pack/pack-nightly")
    assert [each["schedule"]["timezone"] for each in nightly["schedules"]] == ["Europe/Paris"]
    path = f"/deployments/{nightly['id']}"
    serve.call("POST", f"{path}/schedules", [{"schedule": {"cron": "0 4 29 2 *"}, "active": True}])
    serve.call("PATCH", path, {"parameters": {"output": "elsewhere"}})

    started = descendants(serve.process.pid)
    serve.process.send_signal(signal.SIGINT)
    assert (serve.process.communicate()[1], serve.process.returncode) == ("", 0)
    assert all_end(started)

    recipe = write_recipe(serve.folder / "nightly.yaml")
    serve.launch("nightly.yaml", PREFECT_API_URL=serve.url)
    nightly = serve.deployment("pack/pack-nightly")
    schedules = [(each["schedule"]["cron"], each["active"]) for each in nightly["schedules"]]
    assert schedules == [("0 4 29 2 *", True)] and not nightly["paused"]
    assert nightly["parameters"] == {"output": "elsewhere", "recipe": str(recipe)}

    started = descendants(serve.process.pid)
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
    assert plan.keys() == {f"pack-{name}" for name in shipped_recipes()} | {"pack", "check", "audit"}
    assert plan["pack-coco"] == PlannedDeployment("pack", "pack-coco", str(own))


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
