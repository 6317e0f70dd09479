"""Stop a pack whose failed downloads are more than dead links. Each function returns why, or None."""

from collections.abc import Mapping, Sequence

from packline.core.links import Cause
from packline.core.messages import format_count
from packline.core.recipe.download import DownloadSettings
from packline.dataset.stores import IndexedStore
from packline.pipeline.download.link_table import LinkTable
from packline.pipeline.stage_results import Plan
from packline.pipeline.staging import PlannedStore

# A few new URLs may well all be dead.
_LEAST_URLS = 20
# These show that the network works.
_ANSWERS = (None, Cause.ROBOTS_TXT, Cause.OPTED_OUT, Cause.PLACEHOLDER)
_NONE_DEAD = "Nothing was published, and no URL is recorded as dead"
_IF_DEAD = "If they really are dead, add --set download.max_unavailable=1."
_ADVICE = {
    Cause.TOO_LARGE: "Raise download.max_bytes.",
    Cause.WRONG_HASH: "Check download.hash_column.",
    Cause.INVALID_URL: "Check the list, or set source.column to its column of URLs.",
    Cause.ROBOTS_TXT: "Its owner does not want it downloaded.",
    Cause.OPTED_OUT: "If the host is yours, leave that directive out of download.opt_outs.",
    Cause.PLACEHOLDER: "If that picture is wanted, add --set download.placeholder_urls=0.",
}
NETWORK_DOWN = (
    f"The network seems to be down: no host answers. {_NONE_DEAD} for that. "
    f"Run the same command again; finished work is kept. {_IF_DEAD}"
)


def explain_mass_failure(links: LinkTable, settings: DownloadSettings) -> str | None:
    counts = links.count_new()
    total, failed = counts.total(), sum(count for cause, count in counts.items() if cause not in _ANSWERS)
    is_most = total >= _LEAST_URLS and failed > settings.max_unavailable * total
    if settings.max_unavailable == 1 or not total or not (is_most or not links.count_available()):
        return None
    cause = next(cause for cause, _ in counts.most_common() if cause)
    host, failure = links.find_example(cause)
    trust = {Cause.PRIVATE_ADDRESS: f"If you trust that host, add --set download.allow_hosts={host}."}
    advice = (_ADVICE | trust).get(
        cause, f"The network may be down: check it, and run the same command again. {_IF_DEAD}"
    )
    return (
        f"{total - counts[None]:,} of {format_count(total, 'new URL')} failed, most of them as {cause} "
        f"({host and f'{host}: '}{failure.detail}). {_NONE_DEAD}. {advice}"
    )


def explain_loss(
    links: LinkTable, plan: Plan, stores: Sequence[PlannedStore], published: Mapping[str, IndexedStore]
) -> str | None:
    """A stored picture is fetched again if it is damaged or its settings have changed. It may be the last copy."""
    is_repair = "source" not in plan.summary
    if stores[0].recipe.download.drop_dead and not is_repair:
        return None
    lost = links.list_lost([*plan.names, *plan.retired])
    example, failure = next(lost, ("", None))
    count = bool(failure) + sum(1 for _ in lost)
    for store in stores:
        if (old := published.get(store.name)) and not old.has_whole_index():
            copies, dead = store.recipe.copies_in(store.entry.split), links.count_unavailable(store.name)
            count += min(dead, max(0, (old.entry.records - store.items) // copies + dead))
    if count:
        return (
            f"{format_count(count, 'stored picture')} would be lost: each has to be downloaded again, and is "
            f"unavailable{f', such as {example} ({failure.detail})' if failure else ''}. The output is left as it was. "
            "To keep them, pack into another folder, with this output as the source. "
            "To go on without them, pack with --set download.drop_dead=true."
        )
    for store in stores if is_repair else ():
        for changed in links.list_changed(store.name):
            return (
                f"The output is left as it was, since the picture at the URL of {changed} has changed: "
                "pack again to take it as it is now."
            )
    return None
