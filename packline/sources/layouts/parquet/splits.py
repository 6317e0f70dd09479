"""Which Parquet files make up a dataset, and the split of each."""

import posixpath
import re
from collections.abc import Sequence

from packline.core.errors import UsageError
from packline.core.splits import parse_plain_split
from packline.formats.shard_names import split_in_name
from packline.sources.names import split_from

_NUMBERS = re.compile(r"(?i)([-_.]?\d+(-of-\d+.*)?)?\.parquet$")


def _read_series(path: str) -> str:
    """`data/test_ood-00000-of-00002.parquet` is of the series `test_ood`."""
    return _NUMBERS.sub("", posixpath.basename(path))


def _guess_split(path: str) -> str | None:
    *folders, name = path.split("/")
    named, numbered, _ = name.partition("-00")
    own = split_from(named) if numbered and "-of-" in name and folders[-1:] == ["data"] else None
    return split_in_name(name) or next(filter(None, map(parse_plain_split, folders[::-1])), own)


def find_splits(root: str, paths: Sequence[str], *, is_current: bool) -> dict[str, str | None]:
    """`root` is the name of the folder that the paths start from."""
    splits = {path: _guess_split(f"{root}/{path}") for path in paths}
    if not is_current:
        return splits
    configs = {
        "/".join(name for name in path.split("/")[:-1] if not parse_plain_split(name))
        for path in paths
        if _guess_split(path)
    }
    if len(configs) > 1:
        raise UsageError(
            f"{root} holds several configurations of a dataset ({', '.join(sorted(configs)[:10])}): "
            "give the folder of one as the source."
        )
    # Beside `test-*`, the files `test_ood-*` and `extra-*` are splits of their own.
    with_plain = {posixpath.dirname(path) for path in paths if parse_plain_split(_read_series(path))}
    for path in paths:
        if posixpath.dirname(path) in with_plain and not parse_plain_split(series := _read_series(path)):
            splits[path] = split_from(series) or splits[path]
    return splits
