"""An output goes on reading its source as it first did, until it is overwritten."""

from collections.abc import Iterable

from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.dataset.stores import IndexedStore


def as_read_before(
    request: Recipe, recipe: ResolvedRecipe, stores: Iterable[IndexedStore]
) -> tuple[ResolvedRecipe, list[str]]:
    """What the request itself says holds. Returns warnings too."""
    source, given = recipe.source, request.source
    earlier = [store.entry.recipe["source"] for store in stores]
    before = next((one for one in earlier if one["path"] == source.path), None)
    if before is None or given.parts or source.more_paths:
        return recipe, []
    kind = (
        before["kind"]
        if given.kind == "auto" and before["kind"] in ("folder", "table", "store")
        else source.kind
    )
    layout = source.layout if "layout" in given.model_fields_set else before.get("layout", source.layout)
    warning = f"The source looks like {source.kind}, and this output has read it as {kind}: --overwrite changes that."
    source = source.model_copy(update={"kind": kind, "layout": layout})
    return recipe.model_copy(update={"source": source}), [warning] * (kind != recipe.source.kind)
