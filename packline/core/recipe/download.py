"""The `download` section of a recipe, for lists of URLs."""

import re
from typing import Annotated

from pydantic import Field, field_validator

from packline.core.recipe.keys import Affects, Section
from packline.core.recipe.values import Count, Names, Positive


class DownloadSettings(Section):
    # No key changes a stored picture. `hash_column` shows in the listing.
    affects = Affects.NOTHING

    connections: Annotated[Positive, Field(le=10_000)] = 512
    per_host: Annotated[Positive, Field(le=10_000)] = 8
    timeout: Annotated[float, Field(gt=0, le=1e6)] = 30
    max_bytes: Positive = 64 << 20
    allow_hosts: Names = ()
    hash_column: str | None = None
    opt_outs: Names = ("noai", "noimageai", "noindex", "noimageindex", "none")
    # A picture that one host serves for so many URLs is its "image not found".
    placeholder_urls: Count = 10
    max_unavailable: Annotated[float, Field(ge=0, le=1)] = 0.95
    drop_dead: bool = False

    @field_validator("allow_hosts")
    @classmethod
    def _bare_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if any(re.search(r"[/@\s]|^[^:]*:\d*$|\]:", host) for host in hosts):
            raise ValueError("should list names or addresses with no scheme or port, such as images.internal")
        return tuple(host.lower().strip("[]") for host in hosts)

    @field_validator("placeholder_urls")
    @classmethod
    def _several(cls, count: int) -> int:
        if count == 1:
            raise ValueError("should be 2 or more, or 0 to keep every picture")
        return count
