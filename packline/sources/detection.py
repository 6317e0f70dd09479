"""Choose a source's layout by the evidence that each layout finds, and check the recipe's options against it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from packline.core.errors import UsageError
from packline.core.items import SkippedFile
from packline.core.messages import did_you_mean
from packline.core.plugins import SOURCES, list_plugins
from packline.core.recipe.loading import describe_invalid_key
from packline.core.recipe.source import ResolvedSource, SourceSettings
from packline.sources import MERGED, load_layout
from packline.sources.probe import SourceProbe
from packline.sources.unused_files import WarningGroups, list_unused
from packline.storage.remote_path import RemotePath
from packline.storage.trees.roots import require
from packline.storage.urls import is_url

_NAMES_TO_PROBE = 1000


def detect_kind(path: str | Path, options: Mapping[str, Any] | None = None) -> str:
    """The surest match wins. A URL is given as a string."""
    probe = SourceProbe(RemotePath(str(path), _NAMES_TO_PROBE) if is_url(path) else Path(path), options)
    matches = {kind: match for kind in list_plugins(SOURCES) if (match := load_layout(kind).detect(probe))}
    if not matches:
        raise _no_layout_error(probe)
    best = max(match.confidence for match in matches.values())
    first, *others = (kind for kind, match in matches.items() if match.confidence == best)
    if others:
        raise UsageError(
            f"{path} could be {first} ({matches[first].evidence}) or {others[0]} ({matches[others[0]].evidence}): "
            f"set source.kind to {first} or to {others[0]}."
        )
    return first


def choose_kind(source: ResolvedSource) -> str:
    return detect_kind(source.path, source.options) if source.kind == "auto" else source.kind


def _no_layout_error(probe: SourceProbe) -> UsageError:
    require(probe.path)
    if not probe.is_tree:
        return UsageError(
            f"{probe.path} is no source that packline knows: give a folder, a zip, a table or a store."
        )
    others = WarningGroups()
    for other in list_unused(probe.tree, lambda path: False, "", ""):
        if isinstance(other, SkippedFile):
            others.add(other)
    why = "".join(f" {warning}" for warning in others.warnings()[:1])
    return UsageError(
        f"There are no images in {probe.path}: check the path, and that its disk is mounted.{why}"
    )


def list_options(kind: str) -> Mapping[str, Any]:
    """Return the default of each option that a layout takes. Merged sources take those of any."""
    kinds = list_plugins(SOURCES) if kind == MERGED else [kind]
    fields = (load_layout(one).Options.model_fields for one in kinds)
    return {name: field.default for own in fields for name, field in own.items()}


def check_options(source: SourceSettings, kinds: Sequence[str]) -> None:
    """Refuse an option that is misspelt, invalid, or for none of these layouts."""
    for kind in kinds:
        try:
            load_layout(kind).Options.model_validate(source.options)
        except ValidationError as error:
            raise UsageError(describe_invalid_key(error, "source")) from None
    for name in sorted(source.options.keys() - {name for kind in kinds for name in list_options(kind)}):
        if name not in (known := list_options(MERGED)):
            keys = (f"source.{one}" for one in (*SourceSettings.model_fields, *known))
            raise UsageError(did_you_mean("recipe key", f"source.{name}", keys))
        if source.options[name] not in (known[name], {}, False):
            takers = [kind for kind in list_plugins(SOURCES) if kind != MERGED and name in list_options(kind)]
            raise UsageError(
                f"source.{name} is for {', '.join(takers)}, and {source.path} is a {kinds[0]}: leave it out."
            )
