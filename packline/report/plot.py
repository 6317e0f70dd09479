"""`inspect --plot`: draw each store's first records. Images make a sheet, and arrays curves or heat maps."""

import io
import itertools
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.core.errors import DataError, UsageError, import_extra
from packline.core.messages import format_count
from packline.dataset.key_checks import locate_safely
from packline.dataset.records import Records
from packline.dataset.stores import StoreRef
from packline.storage.disk import write_atomically
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Pool

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_CURVES, _MOST_STORES, _COLUMNS = 24, 4, 8, 6
_CURVE_COLOURS = ("#1f5fa8", "#d9661f", "#2b8a4b", "#8b4bb0")
# From the lowest value to the highest. It grows lighter all the way, so it reads in grey too.
_HEAT = ("#140f46", "#285f96", "#2daa82", "#fae646")
_STYLE = {"text.parse_math": False, "font.family": "monospace", "font.size": 7, "agg.path.chunksize": 10_000}

# What is drawn, and the two lines under it.
Panel = tuple[NDArray[Any] | None, str, str]


def plot_records(output: str, target: Path) -> None:
    if target.suffix.lower() != ".png" or target.is_dir():
        raise UsageError(f"--plot writes a PNG file: give a name that ends in .png, not {target}.")
    import_extra("matplotlib", "plot")
    with closing(Pool(1)) as worker:
        found = worker.run(locate_safely, output)
        stores = list(zip(found.titles(), found.stores, strict=True))[:_MOST_STORES]
        found.refuse_inside(target)
        sheets = [worker.run(_sheet, title, store) for title, store in stores]
    page = Image.fromarray(np.vstack(sheets)) if sheets else Image.new("RGB", (1, 1), "white")
    page.save(encoded := io.BytesIO(), "PNG")
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, encoded.getvalue())


def _sheet(marker: CrashMarker, title: str, store: StoreRef) -> NDArray[np.uint8]:
    from matplotlib import style
    from matplotlib.figure import Figure

    marker.begin_reading(store.path)
    records = Records(store.without_damaged_index())
    every = (panel for position in range(records.count) for panel in _panels(records, position))
    panels = list(itertools.islice(every, _MOST_PANELS))
    rows = -(-len(panels) // _COLUMNS)
    style.use(["default", _STYLE])  # whatever the user's matplotlibrc says
    figure = Figure((12, 0.4 + 2.4 * rows), layout="constrained")
    figure.suptitle(_label(f"{title}: {format_count(records.count, 'record')}, {store.format}", 120), size=11)
    for number, (array, *lines) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number, xticks=[], yticks=[])
        axes.set_xlabel("\n".join(map(_label, [*lines, "" if array is None else _draw(axes, array)])))
    figure.savefig(drawn := io.BytesIO(), format="png", backend="agg")
    return np.asarray(Image.open(drawn).convert("RGB"))


def _label(text: str, room: int = 30) -> str:
    """One line, in characters that the font has."""
    text = re.sub("[^ -~]", "?", " ".join(text[:200].split()))
    return text if len(text) <= room else text[: room - 3] + "..."


def _panels(records: Records, position: int) -> Iterator[Panel]:
    try:
        record = records.record(position, len(records.format.sizes) - 1)
    except DataError:
        yield None, f"record {position}", "missing or damaged"
        return
    name = str(record.pop("id"))
    if records.format.array_layout() is None:
        image = Image.fromarray(record.pop("image"))
        name += f" ({image.width}x{image.height})"
        image.thumbnail((192, 192))  # so that a sheet holds one large picture at a time
        yield np.asarray(image), name, _about(record)
        return
    arrays = {field: array for field, value in record.items() if (array := _numbers(value)) is not None}
    about = _about({field: value for field, value in record.items() if field not in arrays})
    for field, array in arrays.items():
        yield array.squeeze(), f"{name}: {field} {'x'.join(map(str, array.shape))}", about
    if not arrays:
        yield None, name, about


def _about(fields: dict[str, Any]) -> str:
    if isinstance(captions := fields.get("captions"), list) and captions:
        return str(captions[0])
    return ", ".join(f"{name} {value}" for name, value in fields.items())


def _numbers(value: Any) -> NDArray[Any] | None:
    if isinstance(value, list) and all(isinstance(one, int | float | np.number) for one in value):
        value = np.array(value)
    is_drawable = isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size > 1
    return value if is_drawable else None


def _draw(axes: "Axes", array: NDArray[Any]) -> str:
    """Returns the range of the values, unless they are a picture."""
    from matplotlib.colors import LinearSegmentedColormap

    if array.ndim == 3 and array.shape[2] == 3 and array.dtype == np.uint8:
        axes.imshow(array)
        return ""
    while array.ndim > 2:
        array = array.take(0, axis=int(np.argmin(array.shape)))
    values = np.atleast_2d(np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    # Scaled here, and halved, because the widest range of floats overflows.
    shares = (values / 2 - low / 2) / (high / 2 - low / 2) if high > low else values * 0 + 0.5
    if min(shares.shape) <= _MOST_CURVES < max(shares.shape) or len(shares) == 1:
        axes.set_prop_cycle(color=_CURVE_COLOURS)
        axes.plot(shares.T if len(shares) <= shares.shape[1] else shares)
    else:
        axes.imshow(shares, LinearSegmentedColormap.from_list("heat", _HEAT), vmin=0, vmax=1, aspect="auto")
    return f"{low:.4g} to {high:.4g}"
