"""The names that splits go by."""

_NAMES = {"train": "train", "val": "valid", "valid": "valid", "validation": "valid", "test": "test"}


def split_named(name: str) -> str | None:
    """`train`, `valid` or `test` for any usual spelling of them, otherwise None."""
    return _NAMES.get(name.strip().lower())


def held_out_first(split: str) -> tuple[bool, bool, str]:
    """Sorts test, valid, then train: where an image is in two of them, the first keeps it."""
    return split != "test", split == "train", split


def usual_place(split: str | None) -> tuple[bool, bool]:
    """Sorts train, valid, then the others, as people list them."""
    return split != "train", split != "valid"
