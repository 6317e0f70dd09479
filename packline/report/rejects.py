"""The rejects of some stores, as reports give them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from packline.dataset.index import Index


def list_rejects(indexes: Iterable[Index]) -> Iterator[dict[str, Any]]:
    for index in indexes:
        for row in index.rejects():
            detail = json.loads(row.detail or '""')
            yield {"source": str(json.loads(row.id)), "reason": row.reason, "detail": detail}


def count_reasons(indexes: Iterable[Index]) -> Counter[str]:
    return sum((index.count_reasons() for index in indexes), Counter())
