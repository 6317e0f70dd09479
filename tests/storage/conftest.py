import pytest

from packline.storage import retries


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The back-off's pauses, which are noted and not waited for."""
    noted = []
    monkeypatch.setattr(retries, "sleep", noted.append)
    return noted
