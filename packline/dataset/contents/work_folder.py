"""Where commands that only read an output keep what they have worked out about it."""

import os
from pathlib import Path

from packline.dataset.digests import hash_json
from packline.dataset.stores import FoundStores, PublishedStores
from packline.storage.urls import cache_folder


def make_work_folder(found: FoundStores, name: str) -> Path:
    """In the output, so that it moves along. For one that is read-only or another tool's, in the user's cache."""
    if isinstance(found, PublishedStores) and os.access(found.output.home, os.W_OK):
        folder = found.output.work / name
    else:
        folder = cache_folder() / name / hash_json([str(store.path) for store in found.stores])
    folder.mkdir(parents=True, exist_ok=True)
    return folder
