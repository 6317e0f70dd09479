"""The names that splits go by."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_FILLER = "sets?|data|datasets?|images?|imgs?|photos|pics|splits?|folder|dir|files|samples"
_SPLIT_WORD = re.compile(
    "(?:(?P<train>train|training|trn)|(?P<valid>val|valid|validation|validate|validating|eval|evaluation|dev)"
    f"|(?P<test>test|testing|tests))(?:{_FILLER})?"
)
_NAMES = {"train": "train", "val": "valid", "valid": "valid", "validation": "valid", "test": "test"}


def parse_split_name(name: str) -> str | None:
    """`train`, `valid` or `test` for any usual spelling of them, otherwise None."""
    return _NAMES.get(name.strip().lower())


def held_out_sort_key(split: str) -> tuple[bool, bool, str]:
    """Sorts test, valid, then train: where an image is in two of them, the first keeps it."""
    return split != "test", split == "train", split


def display_sort_key(split: str | None) -> tuple[bool, bool]:
    """Sorts train, valid, then the others, as people list them."""
    return split != "train", split != "valid"


def parse_split_folder(name: str) -> tuple[str, str] | None:
    """The split that a word of a folder's name stands for, and any other words that mean something.

    `Training Set` and `val2017` have none left. `seg_train` has, and so has `test tube`.
    """
    words = [word.lower() for word in _WORD.findall(name)]
    matches = [match for word in words if (match := _SPLIT_WORD.fullmatch(word))]
    if len(matches) != 1:
        return None
    others = [word for word in words if word != matches[0][0] and not re.fullmatch(_FILLER, word)]
    return str(matches[0].lastgroup), " ".join(others)


def parse_plain_split(name: str) -> str | None:
    """The split that a name stands for, if it says nothing else."""
    found = parse_split_folder(name)
    return found[0] if found and not found[1] else None


def find_split_in_path(path: str) -> str | None:
    """The split that a file such as `via_val.json` or `val/labels.json` is for."""
    *folders, name = path.split("/")
    named = parse_split_folder(name)
    return named[0] if named else next(filter(None, map(parse_plain_split, folders)), None)
