"""These run in the environment of `make test-consumers`, which has the consumers' own packages."""

import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _offline(tmp_path_factory):
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", HF_HUB_OFFLINE="1")
    os.environ["YOLO_CONFIG_DIR"] = str(tmp_path_factory.mktemp("ultralytics"))
