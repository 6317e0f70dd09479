"""What a release's `packline serve` registered is still offered, and still runs."""

import json
import signal

import pytest

import packline
from tests.promises import surface
from tests.promises.outputs import RELEASES
from tests.support.commands import start
from tests.support.scenes import write_coco
from tests.support.served import Api


@pytest.fixture
def api(recording_server, tmp_path):
    """A server whose runs today's `packline serve` takes up."""
    with start("serve", cwd=tmp_path) as serve:
        try:
            assert any("prefect deployment run" in line for line in serve.stderr)
            yield Api(recording_server)
        finally:
            serve.send_signal(signal.SIGINT)


def callers_view(deployment):
    schema = deployment["parameter_openapi_schema"]
    fields = {
        name: {key: value for key, value in field.items() if key not in ("title", "description")}
        for name, field in schema["properties"].items()
    }
    return {"parameters": deployment["parameters"], "fields": fields, "required": schema.get("required", [])}


@pytest.mark.parametrize("path", sorted(RELEASES.glob("*.json")), ids=lambda path: path.stem)
def test_a_released_deployment_runs(api, tmp_path, path):
    released, today = json.loads(path.read_text())["deployments"], surface.registered(api)
    old, new = ({name: callers_view(one) for name, one in each.items()} for each in (released, today))
    assert list(surface.broken(old, new)) == []

    def run(name, **parameters):
        """As the release registered it, in place of today's."""
        own = {key: value for key, value in api.deployment(name).items() if key in ("name", "flow_id")}
        api.call("POST", "/deployments/", own | released[name])
        assert surface.registered(api)[name] == released[name]
        state = api.ended(api.start(name, **parameters))
        assert state["type"] == "COMPLETED", state["message"]

    source, output = write_coco(tmp_path / "coco", {"train": [1, 2], "val": [3]}), tmp_path / "out"
    run("pack/pack-coco", source=str(source), output=str(output), overrides={"source.instances": True})
    assert [(one["id"], one["labels"]) for one in packline.open(output)] == [(1, [9, 7]), (2, [9, 7])]
    run("check/check", output=str(output), deep=True)
