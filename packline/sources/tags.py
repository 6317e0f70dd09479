"""Tags: a picture's several classes."""

from collections.abc import Collection, Mapping
from typing import Any

from packline.core.schema import CLASS_FIELDS, TAG_FIELDS
from packline.sources.builder import DatasetBuilder


class Tags:
    """It sees every picture's tags before it gives any fields. Where each has just one, that is its class too."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._numbers: Mapping[str, int] = {}
        self.is_single = True

    def see(self, tags: Collection[str] | None) -> None:
        if tags is not None:
            self.names.update(tags)
            self.is_single &= len(set(tags)) == 1

    def declare(
        self, dataset: DatasetBuilder, numbers: Mapping[str, int], *, may_be_classes: bool = True
    ) -> None:
        """`numbers` has the label of each class of the source."""
        self._numbers, self.is_single = numbers, self.is_single and may_be_classes
        if self.names:
            types = TAG_FIELDS | (CLASS_FIELDS if self.is_single else {})
            dataset.declare(types, {number: name for name, number in numbers.items()})

    def to_fields(self, tags: Collection[str] | None) -> dict[str, Any]:
        if tags is None or not self.names:
            return {}
        names = sorted(set(tags), key=self._numbers.__getitem__)
        fields: dict[str, Any] = {"tags": names, "tag_labels": [self._numbers[name] for name in names]}
        return fields | ({"label": self._numbers[names[0]], "class": names[0]} if self.is_single else {})
