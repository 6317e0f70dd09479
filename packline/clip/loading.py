"""A torch DataLoader for evaluation."""

from typing import Any

from packline.core.arguments import require_at_least
from packline.core.errors import import_extra


def loader(dataset: Any, batch_size: int, workers: int = 0) -> Any:
    """Make a sequential DataLoader with `num_samples` and `num_batches`. It pins memory if there is a GPU."""
    torch = import_extra("torch", "clip")
    batches = torch.utils.data.DataLoader(
        dataset,
        batch_size=require_at_least(1, "batch_size", batch_size),
        num_workers=require_at_least(0, "workers", workers),
        pin_memory=torch.cuda.is_available(),
        collate_fn=_collate,
    )
    batches.num_samples = len(dataset)
    batches.num_batches = len(batches)
    return batches


def _collate(samples: list[Any]) -> Any:
    """Collate as torch does, but leave ids as a tuple if one is text or needs more than 64 bits."""
    collate = import_extra("torch", "clip").utils.data.default_collate
    if type(samples[0]) is not tuple:
        return collate(samples)
    columns = zip(*samples, strict=True)
    return [column if any(map(_is_text_or_huge, column)) else collate(column) for column in columns]


def _is_text_or_huge(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, int) and not -(1 << 63) <= value < 1 << 63)
