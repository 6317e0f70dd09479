"""A dataset's YAML, or Darknet's `obj.data`: its splits, class names and keypoints. `download` is never read."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from packline.core.errors import UsageError
from packline.core.recipe.yaml_file import parse_yaml
from packline.core.splits import parse_split_name

MOST_CLASSES = 100_000


@dataclass
class Description:
    root: str = ""
    # Each split's folders and list files, as written.
    splits: dict[str, list[str]] = field(default_factory=dict)
    names: dict[int, str] | None = None
    names_file: str = ""  # as written
    points: tuple[int, int] | None = None  # how many, and the numbers for each
    flip: list[int] | None = None

    def spellings(self, entry: str, split: str) -> Iterator[str]:
        """What a path may mean within the dataset. Exports keep their own machine's folders, or a spare `../`."""
        parts = posixpath.normpath(posixpath.join(self.root, entry).replace("\\", "/")).split("/")
        for start in range(len(parts)):
            if not (tail := "/".join(parts[start:])).startswith(("/", "..")):
                yield "" if tail == "." else tail
                for name in ("val", "valid", "validation") if split == "valid" else ():
                    yield "/".join(name if parse_split_name(one) == split else one for one in parts[start:])
        if entry in (".", "./"):
            yield ""


def read_description(text: str, name: str) -> Description:
    document = parse_yaml(text, name, as_written=True)
    if not isinstance(document, dict):
        raise UsageError(f"{name} should hold the keys train and names.")
    given = {str(key).lower(): value for key, value in document.items() if value not in (None, "")}
    found = Description(root=str(given.get("path", "")))
    for key, value in given.items():
        if split := parse_split_name(key):
            found.splits[split] = list(map(str, value if isinstance(value, list) else [value]))
    try:
        found.names = _names(given.get("names"), given.get("nc"))
        if "kpt_shape" in given:
            count, numbers = map(int, given["kpt_shape"])
            found.points, found.flip = (count, numbers), list(map(int, given.get("flip_idx", ()))) or None
            if (
                numbers not in (2, 3)
                or not 0 < count < 10_000
                or sorted(found.flip or range(count)) != [*range(count)]
            ):
                raise ValueError("kpt_shape is a count and 2 or 3, and flip_idx has each point once")
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(f"{name} cannot be read as a YOLO dataset: {error}.") from None
    return found


def read_darknet_data(text: str) -> Description:
    """Darknet's `obj.data` has lines such as `valid = data/test.txt`."""
    given = {
        key.strip().lower(): value.strip()
        for key, _, value in (line.partition("=") for line in text.split("\n"))
    }
    splits = {split: [value] for key, value in given.items() if value and (split := parse_split_name(key))}
    return Description(splits=splits, names_file=given.get("names", ""))


def _names(names: Any, count: Any) -> dict[int, str] | None:
    if count is not None and not 0 <= int(count) <= MOST_CLASSES:
        raise ValueError(f"nc is not between 0 and {MOST_CLASSES:,}")
    if names is None:
        return None if count is None else {label: str(label) for label in range(int(count))}
    if not isinstance(names, list | dict):
        raise ValueError("names is neither a list nor a map")
    found = {
        int(label): str(name)
        for label, name in (enumerate(names) if isinstance(names, list) else names.items())
    }
    if count is not None and int(count) != len(found):
        raise ValueError(f"nc is {count}, and there are {len(found)} names")
    return found
