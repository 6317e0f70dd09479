import json
import threading

import pytest

from packline.core.errors import UsageError
from packline.storage import lease, objects
from packline.storage.lease import hold_lease

LEFT_BEHIND = json.dumps({"owner": "first", "holder": "dead", "beat": "0"}).encode()


@pytest.fixture(autouse=True)
def _quick_beats(monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.05)
    monkeypatch.setattr(lease, "_LOOK_SECONDS", 0.02)


@pytest.fixture(params=["s3", "memory"])
def url(request, tmp_path):
    top = request.getfixturevalue("s3").url if request.param == "s3" else f"memory://{tmp_path}"
    return f"{top}/out/.work/lease"


def test_a_live_lease_refuses_a_rival_and_is_deleted_at_the_end(url):
    with hold_lease(url, "first", None) as confirm:
        with (
            pytest.raises(UsageError, match=r"Another run holds the lock on \S+/out:"),
            hold_lease(url, "second", None),
        ):
            pass
        confirm()
    assert not objects.exists(url)


def test_a_rival_may_wait_its_turn(s3):
    url, waiting, order = f"{s3.url}/lease", threading.Event(), []

    def second():
        with hold_lease(url, "second", waiting.set):
            order.append("second")

    rival = threading.Thread(target=second)
    with hold_lease(url, "first", None):
        rival.start()
        assert waiting.wait(60)
        order.append("first")
    rival.join()
    assert order == ["first", "second"]


@pytest.mark.parametrize(("owner", "seconds"), [("first", 1e9), ("second", 0.2)])
def test_a_dead_holder_is_replaced(url, monkeypatch, owner, seconds):
    monkeypatch.setattr(lease, "_LEASE_SECONDS", seconds)
    objects.write(url, LEFT_BEHIND)
    with hold_lease(url, owner, None):
        held = json.loads(objects.read(url))
    assert held["owner"] == owner and held["holder"] != "dead"


def test_a_lost_lease_is_reported_and_left_to_its_new_holder(s3):
    with hold_lease(f"{s3.url}/lease", "second", None) as confirm:
        s3.put("lease", LEFT_BEHIND)
        with pytest.raises(UsageError, match="lost its lock"):
            confirm()
    assert s3.get("lease") == LEFT_BEHIND


def test_a_write_whose_answer_was_lost_is_no_rival(s3):
    s3.fail("reset_after", "PUT", times=1)
    with hold_lease(f"{s3.url}/lease", "first", None) as confirm:
        s3.fail("reset_after", "PUT", times=1)
        confirm()
        assert s3.failures == 2
    assert s3.keys() == []
