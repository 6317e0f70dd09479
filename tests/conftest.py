import os

import pytest

from tests.support.s3 import s3  # noqa: F401 (a fixture)
from tests.support.server import running_server
from tests.support.spying import Spy


@pytest.fixture(scope="session", autouse=True)
def _own_prefect_home(tmp_path_factory):
    """No test reads or writes the Prefect settings of whoever runs the suite."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            patch.delenv(name)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect-home")))
        yield


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("prefect-server")) as url:
        yield url


@pytest.fixture
def server(server_url, monkeypatch):
    """Points this process and its children at the suite's Prefect server."""
    from prefect.settings import temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", server_url)
    with temporary_settings({"api.url": server_url}):
        yield server_url


@pytest.fixture
def spy(tmp_path_factory, monkeypatch):
    return Spy(tmp_path_factory.mktemp("spy"), monkeypatch)
