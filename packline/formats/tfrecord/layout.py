"""A layout says what each field of a record is. `layout.pkl` holds one.

{"dtype": d}                        a scalar: int64, float32, str or bytes
{"shape": tuple, "dtype": name}     an array, stored as its raw little-endian bytes
{"dtype": d, "repeated": True}      any number of scalars, as other writers' files have them
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from packline.core.errors import DataError
from packline.formats import pickles
from packline.formats.tfrecord.wire import read_example

Layout = dict[str, dict[str, Any]]

LAYOUT_FILE = "layout.pkl"
SCALAR_DTYPES = ("int64", "float32", "str", "bytes")
ARRAY_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


def layout_of(record: Mapping[str, Any]) -> Layout:
    return checked_layout({name: _spec_of(name, value) for name, value in record.items()})


def _spec_of(name: str, value: Any) -> dict[str, Any]:
    # Bytes are declared as `str` because older parsers fail on `bytes`. Lists and dicts become JSON text.
    if isinstance(value, str | bytes | bytearray | list | tuple | dict):
        return {"dtype": "str"}
    if isinstance(value, np.int64 | np.float32):
        return {"dtype": value.dtype.name}
    if isinstance(value, bool) or hasattr(value, "__array__"):
        array = np.asarray(value)
        return {"shape": array.shape, "dtype": array.dtype.name}
    if isinstance(value, int | float):
        return {"dtype": "int64" if isinstance(value, int) else "float32"}
    if isinstance(value, complex):
        return {"shape": (), "dtype": "complex128"}
    raise DataError(f"Field {name!r} is a {type(value).__name__}: give a number, text, bytes, list or array.")


def checked_layout(layout: Any) -> Layout:
    """A copy in one spelling, so that layouts which mean the same are equal."""
    if not isinstance(layout, Mapping) or not all(isinstance(name, str) for name in layout):
        raise DataError("A layout is a dict from field names to dicts such as {'dtype': 'int64'}.")
    return {name: _checked_spec(name, spec) for name, spec in layout.items()}


def _checked_spec(name: str, spec: Any) -> dict[str, Any]:
    if any("\ud800" <= letter <= "\udfff" for letter in name):
        raise DataError(f"Field {name!r} needs a name that is valid UTF-8.")
    dtype = spec.get("dtype") if isinstance(spec, Mapping) else None
    if isinstance(dtype, np.dtype):
        dtype = dtype.name
    if not isinstance(dtype, str):
        raise DataError(f"Field {name!r} of the layout needs a dtype, as in {{'dtype': 'int64'}}.")
    known = ARRAY_DTYPES if "shape" in spec else SCALAR_DTYPES
    if dtype not in known:
        raise DataError(f"Field {name!r} has dtype {dtype!r}: use one of {', '.join(known)}.")
    if "shape" not in spec:
        repeated = {"repeated": True} if spec.get("repeated") is True else {}
        return {"dtype": "str" if dtype == "bytes" else dtype, **repeated}
    shape = spec["shape"]
    if not isinstance(shape, tuple | list) or not all(_is_edge(edge) for edge in shape):
        raise DataError(f"Field {name!r} of the layout needs a shape of whole numbers, none negative.")
    return {"shape": tuple(map(int, shape)), "dtype": dtype}


def _is_edge(edge: Any) -> bool:
    return isinstance(edge, int | np.integer) and 0 <= int(edge) < 1 << 63


def describe(spec: Mapping[str, Any] | None) -> str:
    if spec is None:
        return "absent"
    if "shape" in spec:
        return f"{spec['dtype']} of shape {tuple(spec['shape'])}"
    return f"a list of {spec['dtype']}" if spec.get("repeated") else str(spec["dtype"])


def first_difference(layout: Layout, expected: Layout) -> str | None:
    """Half a sentence on the first field that differs, or None."""
    for name in sorted(layout.keys() | expected.keys()):
        if layout.get(name) != expected.get(name):
            return f"field {name!r} is {describe(layout.get(name))}, not {describe(expected.get(name))}"
    return None


def dump_layout(layout: Layout) -> bytes:
    return pickles.dumps(dict(sorted(checked_layout(layout).items())))


def load_layout(data: bytes) -> Layout:
    return checked_layout(pickles.loads(data))


def infer_layout(records: Iterable[bytes]) -> Layout:
    """A feature with one value in every record is a scalar; any other is repeated."""
    kinds: dict[str, str] = {}
    single: Counter[str] = Counter()
    count = 0
    for serialized in records:
        count += 1
        for name, (kind, values) in read_example(serialized).items():
            if kind is not None and kinds.setdefault(name, kind) != kind:
                raise DataError(f"Field {name!r} is {kinds[name]} in some records and {kind} in others.")
            single[name] += len(values) == 1
    return {
        name: {"dtype": kind} if single[name] == count else {"dtype": kind, "repeated": True}
        for name, kind in sorted(kinds.items())
    }
