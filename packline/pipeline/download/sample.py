"""Download a few items, for a dry run."""

from collections.abc import Sequence

from packline.core.links import Failure, is_linked, read_expected_hash, read_url
from packline.core.recipe.download import DownloadSettings
from packline.dataset.index import UNAVAILABLE
from packline.download.requests import Request
from packline.sources.listing import PlannedItem

_MOST_URLS = 20


def download_sample(
    chosen: Sequence[Sequence[PlannedItem]], settings: DownloadSettings
) -> tuple[list[Sequence[PlannedItem]], dict[str, bytes]]:
    """Each of `chosen` is an item's copies. Returns those to try, and their files by location."""
    from packline.download.downloader import download_all

    sample, files = list(chosen[:_MOST_URLS]), {}
    requests = [
        Request(key, read_url(item.location), read_expected_hash(item.fingerprint))
        for key, (item, *_) in enumerate(sample)
        if is_linked(item.fingerprint) and not item.reason
    ]
    for key, outcome in filter(None, download_all(requests, settings)):
        if isinstance(outcome, Failure):
            sample[key] = [sample[key][0]._replace(reason=UNAVAILABLE, detail=outcome.as_json())]
            continue
        with outcome:
            files[sample[key][0].location] = outcome.read()
    return sample, files
