import re
from pathlib import Path

import packline

PRIVATE = re.compile(
    r"prefect[\w.]*\.(_|server\b)|PREFECT__|\b_sync=|_block_document_id|serialize_parameters"
)


def test_one_module_has_all_of_prefects_private_names():
    folders = [path for path in Path(packline.__file__).parent.iterdir() if path.is_dir()]
    files = [
        *Path(packline.__file__).parent.glob("*.py"),
        *(f for path in folders for f in path.rglob("*.py")),
    ]
    assert [file.name for file in files if PRIVATE.search(file.read_text())] == ["prefect_internals.py"]
