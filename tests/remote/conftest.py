import pytest

from packline.remote import retrying
from tests.support.s3 import s3  # noqa: F401


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The back-off's pauses, which are noted and not waited for."""
    noted = []
    monkeypatch.setattr(retrying, "sleep", noted.append)
    return noted
