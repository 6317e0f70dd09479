"""The flags of `packline pack` that stand for recipe keys."""

RECIPE_KEYS = {
    "format": "output.format",
    "codec": "output.codec",
    "quality": "output.quality",
    "size": "resize.size",
    "resize": "resize.mode",
    "exact": "resize.exact",
    "train": "split.train",
    "valid": "split.valid",
    "test": "split.test",
    "limit": "split.limit",
    "splits": "split.only",
    "shuffle": "output.shuffle",
    "workers": "run.workers",
    "cluster": "run.cluster",
    "max-rejects": "run.max_rejects",
}
