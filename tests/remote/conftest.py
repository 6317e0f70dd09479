import pytest

from packline.remote import retrying


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The back-off's pauses, which are noted and not waited for."""
    noted = []
    monkeypatch.setattr(retrying, "sleep", noted.append)
    return noted
