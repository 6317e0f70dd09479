import os
import shutil
from contextlib import contextmanager

import httpx

# Prefect closes the log handlers that it finds, and TensorFlow's would take pytest's captured stderr along.
import prefect.main  # noqa: F401
import pytest
from prefect.settings import temporary_settings
from pydantic import SecretStr

from packline.server.connection import _private_server
from packline.server.settings import override_settings
from tests.support.hosts import hosts  # noqa: F401 (a fixture)
from tests.support.s3 import s3  # noqa: F401 (a fixture)
from tests.support.server import running_server
from tests.support.spying import Spy
from tests.support.warm_forks import warm_fork_server

_LONGEST_FIRST = ("server", "promises", "workers", "pipeline", "dataset", "scenes")

# `make test-quick` takes every test that needs no Prefect server, since those cost little...
_SERVERS = {"_light_server", "recording_server_url"}
# ...but for these, which load TensorFlow or torch, or start programs of their own,
_NEVER_QUICK = (
    "tests/server/",
    "tests/audit/",
    "tests/clip/",
    "tests/torch/",
    "tests/tfrecord/",
    "tests/test_benchmarks.py",
)
# and it adds the packs that cross the most code.
_ALWAYS_QUICK = (
    "tests/flows/test_pack.py",
    "tests/promises/test_earliest_outputs.py",
    "tests/pipeline/test_growth.py",
    "tests/pipeline/test_repair.py",
    "tests/pipeline/test_campaigns.py::test_verify_finds_every_kind_of_damage",
)


def _is_quick(item):
    is_cheap = _SERVERS.isdisjoint(item.fixturenames) and not item.nodeid.startswith(_NEVER_QUICK)
    return is_cheap or item.nodeid.startswith(_ALWAYS_QUICK)


def pytest_collection_modifyitems(items):
    for item in filter(_is_quick, items):
        item.add_marker("quick")
    # So that neither process is left alone with a long file at the end.
    items.sort(key=lambda item: item.path.parent.name not in _LONGEST_FIRST)


@pytest.fixture(scope="session", autouse=True)
def _own_prefect_home(tmp_path_factory):
    """No test reads or writes the Prefect settings of whoever runs the suite."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            patch.delenv(name)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect-home")))
        with temporary_settings():  # reads the environment again
            yield


@contextmanager
def _pointed_at(url, monkeypatch, password=None):
    monkeypatch.setenv("PREFECT_API_URL", url)
    if password:
        monkeypatch.setenv("PREFECT_API_AUTH_STRING", password)
    with override_settings({"api.url": url, "api.auth_string": password and SecretStr(password)}):
        yield url


@pytest.fixture(scope="session")
def _light_server():
    with _private_server() as server:
        # It has no /health for `wait_until_ready` to ask.
        login = tuple(server.password.split(":"))
        httpx.get(
            f"{server.api_url}/admin/version", auth=login, timeout=120, trust_env=False
        ).raise_for_status()
        yield server


@pytest.fixture(scope="session")
def recording_server_url(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("prefect-server")) as url:
        yield url


@pytest.fixture
def server(_light_server, monkeypatch):
    """Points this process and its children at a Prefect server like a run's private one."""
    monkeypatch.setattr("packline.workers.fork_server.ForkServer", warm_fork_server)
    with _pointed_at(_light_server.api_url, monkeypatch, _light_server.password) as url:
        yield url


@pytest.fixture
def recording_server(recording_server_url, monkeypatch):
    """The same with a server that records task runs, which takes it half a second a pack."""
    with _pointed_at(recording_server_url, monkeypatch) as url:
        yield url


@pytest.fixture
def spy(tmp_path_factory, monkeypatch):
    # One folder for all tests, so that they can share a fork server, whose environment names it.
    shutil.rmtree(folder := tmp_path_factory.getbasetemp() / "spy", ignore_errors=True)
    folder.mkdir()
    return Spy(folder, monkeypatch)


@pytest.fixture
def hugging_face(tmp_path, monkeypatch):
    """Hugging Face's library, offline."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    return datasets
