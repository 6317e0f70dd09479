"""The names, logs and artifacts that runs leave on a server."""

import logging
import os
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from packline.core.progress import ProgressListener, report_progress_to
from packline.flows import artifact_text, run_artifacts
from packline.report.summary import summarize
from packline.server.connection import connect
from tests.support.data import edit_lmdb, lmdb_entries, write_photos
from tests.support.processes import wait_for
from tests.support.served import Api

# macOS refuses a name that is not UTF-8.
ODD, ODD_SPELLED = (os.fsdecode(b"\xff"), r"\udcff") if sys.platform == "linux" else ("\a", r"\x07")
MARKUP = "<img src=x> [a](b) *c* `d`` www.example.com &amp;"


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(MarkdownIt("commonmark").enable("table").render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def run(name, **parameters):
    """The flow's final state and the id of its run."""
    from packline.flows import check, pack, repair

    with connect():
        state = {"pack": pack.pack, "check": check.check, "repair": repair.repair}[name](
            **parameters, return_state=True
        )
    return state, str(state.state_details.flow_run_id)


def test_a_pack_tells_its_stages_and_rejects_whether_it_fails_or_not(recording_server, tmp_path):
    api = Api(recording_server)
    source, output = write_photos(tmp_path / f"{{{{x}}}} [a] {ODD}", 4), tmp_path / f"{{y}} {ODD}"
    for name in (f"{MARKUP} {ODD}.jpg", "a|b\\|c\n.jpg"):
        (source / name).write_bytes(b"junk")
    parameters = {"source": str(source), "output": str(output)}

    state, failed = run("pack", **parameters)
    assert state.is_failed() and state.message.startswith("Rejected 2 items")
    assert "Traceback" not in str(api.logs(failed))
    artifacts = api.artifacts(failed)
    assert state.message in Rendered(artifacts["summary"]["data"]).text
    assert artifacts["progress"]["data"] < 100 and "Stopped" in artifacts["progress"]["description"]
    rejects = Rendered(artifacts["rejects"]["data"])
    assert rejects.tags == {"p", "table", "thead", "tbody", "tr", "th", "td", "code"}
    assert f"{MARKUP} {ODD_SPELLED}.jpg" in rejects.text and rejects.text.count("not_an_image") == 2

    stages = []
    terminal = ProgressListener()
    terminal.begin = lambda stage, total=None: stages.append(stage)
    with report_progress_to(terminal):
        state, packed = run("pack", **parameters, overrides={"run.max_rejects": 2})
    assert state.is_completed() and (output / "manifest.json").exists()
    assert state.result()["processed"] == 0, "the failed run's chunks were cached"
    assert stages == ["discover", "split", "resize", "verify train", "publish", "scan", "report"]
    logs = api.logs(packed)
    assert logs[1:3] == [
        f"Source: {str(source).replace(ODD, ODD_SPELLED)} (folder)",
        f"Output: {str(output).replace(ODD, ODD_SPELLED)}",
    ]
    said = [line.removeprefix("Stage ").partition(":")[0] for line in logs[3:11]]
    assert said == [stages[0], "Read as folder", *stages[1:]]
    page = Rendered(api.artifacts(packed)["summary"]["data"]).text
    for line in map(artifact_text.sanitize_text, summarize(state.result())):
        assert line in logs and line in page, "the run's page says all that the terminal says"
    assert "Read as folder: 6 train" in logs[4] and logs[4] in api.artifacts(packed)["summary"]["data"]
    assert f"/{{y}} {ODD_SPELLED} (" in api.run(packed)["name"]
    assert api.artifacts(packed)["progress"]["data"] == 100
    assert api.artifacts(packed)["rejects"]["key"] == artifacts["rejects"]["key"]


def test_an_audit_lists_the_missing_keys_and_a_repair_shares_its_history(recording_server, tmp_path):
    api, output = Api(recording_server), str(tmp_path / "out")
    run("pack", source=str(write_photos(tmp_path / "photos", 4)), output=output)
    key = next(key for key, value in lmdb_entries(tmp_path / "out/train").items() if value[:2] == b"\xff\xd8")
    edit_lmdb(tmp_path / "out/train", {key: None})

    state, audit = run("check", output=output)
    assert state.is_failed() and state.message == f"train has 1 missing key, such as {key}."
    assert key in api.artifacts(audit)["missing"]["data"]

    (tmp_path / "photos").rename(tmp_path / "moved")
    state, gone = run("check", output=output, repair=True)
    assert state.is_failed() and api.final_logs(gone) and key in api.artifacts(gone)["missing"]["data"]
    assert api.logs(gone, level={"ge_": logging.ERROR}) == [state.message]

    state, mended = run("check", output=output, repair=True, source=f" {tmp_path}/moved\n")
    artifacts = api.artifacts(mended)
    assert state.is_completed() and key in artifacts["missing"]["data"]
    assert "Verified" in artifacts["summary"]["data"]

    assert f" {output}/report.html " in artifacts["summary"]["data"]

    _, repair = run("repair", output=output, indices=[0])
    assert api.artifacts(repair)["summary"]["key"] == artifacts["summary"]["key"]


def test_a_task_that_fails_on_an_odd_name_shows_as_failed(recording_server, tmp_path):
    api = Api(recording_server)
    state, run_id = run("check", output=str(tmp_path / f"absent {ODD}"))
    assert state.is_failed() and ODD_SPELLED in state.message
    assert "Traceback" not in str(api.logs(run_id))
    body = {"flow_runs": {"id": {"any_": [run_id]}}}
    assert wait_for(
        lambda: [task["state_type"] for task in api.call("POST", "/task_runs/filter", body)] == ["FAILED"], 15
    )


def test_a_pack_outlasts_a_server_that_refuses_artifacts(recording_server, tmp_path, monkeypatch):
    monkeypatch.setattr(run_artifacts.text, "key_of", lambda output: "Not A Key")
    state, run_id = run(
        "pack", source=str(write_photos(tmp_path / "photos", 2)), output=str(tmp_path / "out")
    )
    assert state.is_completed() and not Api(recording_server).artifacts(run_id)


def test_a_password_stays_out_of_all_that_a_call_leaves_on_the_server(recording_server):
    api = Api(recording_server)
    url = recording_server.replace("://", "://ann:hun/ter2@") + "/out?Signature=hun/ter2"
    state, run_id = run("pack", source=url, output=url, overrides={"run.cluster": url, "no.key": 1})
    assert state.is_failed()
    assert "ter2" not in str([api.run(run_id), api.logs(run_id), api.artifacts(run_id)])


@pytest.mark.parametrize("text", ["s3://bucket/icon@2x.png", "/mail/a@b/what?x=1.jpg"])
def test_what_only_looks_like_a_secret_is_shown(text):
    assert artifact_text.sanitize_text(text) == text


def test_artifacts_stay_small_however_long_the_lists():
    reject = {"source": "x" * 4000, "reason": "empty", "detail": "y" * 4000}
    split = {"records": 1, "missing": ["k"] * 1000, "missing_total": 10**6}
    report = {
        "output": "/o",
        "rejected": [reject] * 1000,
        "rejected_total": 10**6,
        "splits": {"train": split},
    }
    for markdown in (artifact_text.rejects(report), artifact_text.bad_keys(report)):
        assert len(markdown) < 100_000 and "1,000,000" in markdown and "the first 100" in markdown
