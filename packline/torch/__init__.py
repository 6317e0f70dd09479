"""Train straight from a packed output, on any number of ranks, from disk or a bucket."""

from packline.core.errors import import_extra

import_extra("torch", "torch")

from packline.torch.batches import collate  # noqa: E402
from packline.torch.loading import loader  # noqa: E402

__all__ = ["collate", "loader"]
