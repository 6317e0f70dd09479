"""The input resolution of a vision model."""

import json
import os
from pathlib import Path

from packline.core.errors import DataError, UsageError
from packline.core.messages import did_you_mean

_RESOLUTIONS = {
    "RN50": 224,
    "ViT-B-16": 224,
    "ViT-B-32": 224,
    "ViT-L-14": 224,
    "ViT-H-14": 224,
    "ViT-L-14-336": 336,
}


def resolution(model: str | os.PathLike[str]) -> int:
    """Look up the input resolution, by a model's name or in its JSON file."""
    name = os.fspath(model)
    if known := _RESOLUTIONS.get(name.replace("/", "-")):
        return known
    path = Path(name).expanduser()
    if path.suffix != ".json" and not path.is_file():
        raise UsageError(did_you_mean("model", name, _RESOLUTIONS))
    try:
        value = json.loads(path.read_bytes())["image_resolution"]
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}).") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        value = None
    if type(value) is not int or value < 1:
        raise DataError(f"{path} must be a JSON object whose image_resolution is a positive integer.")
    return value
