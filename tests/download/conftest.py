from tests.support.hosts import hosts  # noqa: F401 (a fixture)
