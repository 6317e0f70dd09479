"""LSUN: an LMDB whose keys are 40 hex digits and whose values are image files."""

from collections.abc import Iterator
from contextlib import suppress

from packline.core.errors import DataError, UsageError
from packline.core.items import Item, ListingEntry
from packline.formats.lsun import is_lsun
from packline.sources.base import Confidence, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.store.layout import StoreLayout
from packline.sources.probe import SourceProbe


class LsunLayout(StoreLayout):
    """A store like any other, except that the `val` in a name such as `cat_val_lmdb` makes no split."""

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        with suppress(DataError):
            if probe.store_path and is_lsun(probe.store_path):
                return Match(Confidence.DESCRIPTION, "its keys are 40 hex digits")
        return None

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        if [store.format for store in self.found.stores] != ["lsun"]:
            raise UsageError(
                f"{self.path} is no LMDB with LSUN's keys of 40 hex digits: try source.kind auto."
            )
        for entry in super().scan(dataset):
            if isinstance(entry, Item):
                entry.split = None
            yield entry
