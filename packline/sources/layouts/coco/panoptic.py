"""COCO's panoptic annotations. Each image has a PNG whose colours are the ids of its segments."""

from collections.abc import Callable, Iterator
from typing import Any

from packline.core.errors import Rejected
from packline.sources import shapes
from packline.sources.shapes import reject_if_malformed


def is_panoptic(entry: Any) -> bool:
    return isinstance(entry, dict) and "segments_info" in entry


def list_segments(
    entry: Any, read: Callable[[str], bytes], where: str
) -> Iterator[dict[str, Any] | Rejected]:
    """Yield each segment as an instance with a mask, or what is wrong with the image's annotation."""
    import numpy as np

    try:
        with reject_if_malformed(where):
            colours = shapes.decode_mask_file(read(entry["file_name"]), "RGB").astype(np.int32)
            ids = (colours @ np.array([1, 1 << 8, 1 << 16], np.int32)).T.ravel()
            starts = np.concatenate(([0], np.flatnonzero(ids[1:] != ids[:-1]) + 1))
            runs, segments = np.column_stack((starts, np.append(starts[1:], len(ids)))), []
            for segment in entry["segments_info"]:
                if not len(edges := runs[ids[starts] == int(segment["id"])].ravel()):
                    raise ValueError(f"{entry['file_name']} has no segment {segment['id']}")
                counts = np.diff(edges, prepend=0, append=len(ids)).tolist()
                mask = {"size": list(colours.shape[:2]), "counts": counts if counts[-1] else counts[:-1]}
                segments.append(segment | {"segmentation": mask})
    except Rejected as problem:
        yield problem
    else:
        yield from segments
