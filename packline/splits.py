"""The names that splits go by."""

_NAMES = {"train": "train", "val": "valid", "valid": "valid", "validation": "valid", "test": "test"}


def split_named(name: str) -> str | None:
    """`train`, `valid` or `test` for any usual spelling of them, otherwise None."""
    return _NAMES.get(name.strip().lower())
