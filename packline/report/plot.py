"""`inspect --plot`: draw each store's first records. Images make a sheet, and arrays curves or heat maps."""

import io
import itertools
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from packline.core.errors import DataError, UsageError
from packline.core.wording import counted
from packline.dataset.checks import has_whole_index
from packline.dataset.key_checks import locate_safely
from packline.dataset.reader import Records
from packline.dataset.stores import StoreRef
from packline.storage.disk import write_atomically
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Pool

_EDGE, _LINE, _GAP, _COLUMNS = 192, 16, 10, 6
_MOST_PANELS, _MOST_CURVES, _MOST_STORES = 24, 4, 8
_PAPER, _PANEL, _INK = "#ffffff", "#f1f1f1", "#202020"
_CURVE_COLOURS = ("#1f5fa8", "#d9661f", "#2b8a4b", "#8b4bb0")
# From the lowest value to the highest. It grows lighter all the way, so it reads in grey too.
_HEAT = np.array([(20, 15, 70), (40, 95, 150), (45, 170, 130), (250, 230, 70)])

# A picture, and the two lines under it.
Panel = tuple[Image.Image | None, str, str]


def plot_records(output: str, target: Path) -> None:
    if target.suffix.lower() != ".png" or target.is_dir():
        raise UsageError(f"--plot writes a PNG file: give a name that ends in .png, not {target}.")
    with closing(Pool(1)) as worker:
        found = worker.run(locate_safely, output)
        stores = list(zip(found.titles(), found.stores, strict=True))[:_MOST_STORES]
        if any(target.resolve().is_relative_to(store.path.resolve()) for _, store in stores if store.entry):
            raise UsageError(f"{target} would lie inside a store: choose another place for it.")
        sheets = [worker.run(_sheet, title, store) for title, store in stores]
    page = Image.new("RGB", (_across(_COLUMNS), sum(sheet.height for sheet in sheets) or 1), _PAPER)
    top = 0
    for sheet in sheets:
        page.paste(sheet, (0, top))
        top += sheet.height
    encoded = io.BytesIO()
    page.save(encoded, "PNG")
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, encoded.getvalue())


def _across(columns: int) -> int:
    return _GAP + columns * (_EDGE + _GAP)


def _sheet(marker: CrashMarker, title: str, store: StoreRef) -> Image.Image:
    if marker.failed:
        raise DataError(f"{store.path} is garbled: reading it crashes.")
    marker.begin(0, timed=False)
    records = Records(store if has_whole_index(store) else store.without_index())
    every = (panel for position in range(records.count) for panel in _panels(records, position))
    panels = list(itertools.islice(every, _MOST_PANELS))
    head, row_height = 2 * _GAP + _LINE, _EDGE + 2 * _LINE + _GAP
    sheet = Image.new("RGB", (_across(_COLUMNS), head + -(-len(panels) // _COLUMNS) * row_height), _PAPER)
    draw = ImageDraw.Draw(sheet)
    _write(
        draw, (_GAP, _GAP), f"{title}: {counted(records.count, 'record')}, {store.format}", sheet.width, 15
    )
    for number, (picture, *lines) in enumerate(panels):
        left, top = _across(number % _COLUMNS), head + number // _COLUMNS * row_height
        draw.rectangle((left, top, left + _EDGE - 1, top + _EDGE - 1), _PANEL)
        if picture:
            sheet.paste(picture, (left + (_EDGE - picture.width) // 2, top + (_EDGE - picture.height) // 2))
        for row, line in enumerate(lines):
            _write(draw, (left, top + _EDGE + 2 + row * _LINE), line, _EDGE)
    return sheet


def _write(draw: ImageDraw.ImageDraw, at: tuple[int, int], text: str, room: int, size: int = 12) -> None:
    # Pillow's own font has little beyond ASCII.
    font, text = ImageFont.load_default(size), text[:200].encode("ascii", "replace").decode()
    text = " ".join(text.split())
    while draw.textlength(text, font) > room:
        text = text[:-4] + "..."
    draw.text(at, text, _INK, font)


def _panels(records: Records, position: int) -> Iterator[Panel]:
    try:
        record = records.record(position, len(records.format.labels) - 1)
    except DataError:
        yield None, f"record {position}", "missing or damaged"
        return
    name = str(record.pop("id"))
    if records.format.array_layout() is None:
        image = record.pop("image")
        yield _fitted(image), f"{name} ({image.shape[1]}x{image.shape[0]})", _about(record)
        return
    arrays = {field: array for field, value in record.items() if (array := _numbers(value)) is not None}
    about = _about({field: value for field, value in record.items() if field not in arrays})
    for field, array in arrays.items():
        yield _drawn(array), f"{name}: {field} {'x'.join(map(str, array.shape))}", about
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


def _fitted(pixels: NDArray[Any]) -> Image.Image:
    image = Image.fromarray(pixels)
    scale = _EDGE / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.LANCZOS if scale < 1 else Image.Resampling.NEAREST)


def _drawn(array: NDArray[Any]) -> Image.Image:
    array = array.squeeze()
    if array.ndim == 3 and array.shape[2] == 3 and array.dtype == np.uint8:
        return _fitted(array)
    while array.ndim > 2:
        array = array.take(0, axis=int(np.argmin(array.shape)))
    values = np.atleast_2d(np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    # Halved, so that the widest range of floats does not overflow.
    shares = (values / 2 - low / 2) / (high / 2 - low / 2) if high > low else values * 0 + 0.5
    shares[~np.isfinite(shares)] = np.nan
    is_curves = min(shares.shape) <= _MOST_CURVES < max(shares.shape) or len(shares) == 1
    picture = Image.new("RGB", (_EDGE, _EDGE), _PANEL)
    plot = _curves(shares if len(shares) <= shares.shape[1] else shares.T) if is_curves else _heat_map(shares)
    picture.paste(plot.resize((_EDGE, _EDGE - _LINE), Image.Resampling.BOX))
    _write(ImageDraw.Draw(picture), (2, _EDGE - _LINE + 1), f"{low:.4g} to {high:.4g}", _EDGE)
    return picture


def _curves(rows: NDArray[np.float64]) -> Image.Image:
    """Drawn at twice the size, which smooths the lines as it is shrunk."""
    width, height, margin = 2 * _EDGE, 2 * (_EDGE - _LINE), 6
    picture = Image.new("RGB", (width, height), _PANEL)
    draw = ImageDraw.Draw(picture)
    for row, colour in zip(rows, _CURVE_COLOURS, strict=False):
        if len(row) > 2 * width:
            # The lowest and highest of each stretch, so that no spike is lost.
            starts = np.linspace(0, len(row), width, endpoint=False).astype(int)
            row = np.stack([np.fmin.reduceat(row, starts), np.fmax.reduceat(row, starts)], axis=1).ravel()
        xs, ys = np.linspace(margin, width - margin, len(row)), margin + (1 - row) * (height - 2 * margin)
        points = zip(xs.tolist(), ys.tolist(), strict=True)
        for is_gap, stretch in itertools.groupby(points, lambda point: np.isnan(point[1])):
            if not is_gap:
                draw.line(list(stretch), colour, width=3)
    return picture


def _heat_map(shares: NDArray[np.float64]) -> Image.Image:
    stops = np.linspace(0, 1, len(_HEAT))
    colours = np.stack([np.interp(shares, stops, channel) for channel in _HEAT.T], axis=-1)
    return Image.fromarray(np.nan_to_num(colours, nan=255).astype(np.uint8))
