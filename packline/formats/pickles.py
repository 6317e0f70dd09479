"""Pickles of plain data and NumPy arrays, read without running code.

An `Unpickler` with an allow-list is not enough: it sizes its memo by a number in the pickle, and hands
unchecked state to NumPy's C code. So the opcodes that `pickletools` parses are interpreted here.
"""

import io
import math
import pickle
import pickletools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from packline.core.errors import DataError

_LITERALS = {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
_LITERALS |= {"STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"}
_LITERALS |= {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BYTEARRAY8", "NONE"}
_EMPTY: dict[str, Callable[[], Any]] = {
    "EMPTY_LIST": list,
    "EMPTY_TUPLE": tuple,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
_PLAIN_DTYPE = re.compile(r"[<>|=]?[biufcSU]\d{1,9}|bool|(u?int|float|complex)\d{1,3}")
_MAX_KEY_PARTS = 100


def loads(data: bytes) -> Any:
    """The value of a pickle. Raises DataError if it is garbled, or holds more than plain data and arrays."""
    try:
        return _Machine(data).run()
    except DataError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise DataError(f"The pickle is garbled ({str(error)[:200]}).") from None


def dumps(value: Any) -> bytes:
    """A protocol 4 pickle that loads under NumPy 1.x and 2.x. Dicts keep their order."""
    file = io.BytesIO()
    pickler = _Pickler(file, protocol=4)
    pickler.fast = True  # No memo: it would make the bytes depend on which equal objects are identical.
    pickler.dump(value)
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy's own reductions name a private module that moved in 2.0.
        if isinstance(value, np.generic):
            return _reduce_scalar(value)
        if not isinstance(value, np.ndarray):
            return NotImplemented
        if value.dtype.kind not in "biufcSU":
            raise DataError(f"An array of dtype {value.dtype} cannot be stored: use numbers or text.")
        named = value.dtype.isnative and value.dtype.kind not in "SU"
        dtype = value.dtype.name if named else value.dtype.str
        return np.ndarray, (value.shape, dtype, bytearray(value.tobytes()))


def _reduce_scalar(value: np.generic) -> tuple[type, tuple[Any, ...]]:
    plain = value.item()
    if not isinstance(plain, bool | int | float | complex | str | bytes):
        raise DataError(f"A value of dtype {value.dtype} cannot be stored: use numbers or text.")
    return type(plain), (plain,)


@dataclass(frozen=True)
class _Global:
    """An allowed name, standing in for the class or function."""

    name: str


@dataclass
class _Pending:
    """A dtype or array that waits for its state, and the memo slots that must then hold the real one."""

    dtype: np.dtype[Any] | None
    slots: list[int]


def _dtype(spec: object) -> np.dtype[Any]:
    if isinstance(spec, np.dtype):
        return spec
    if isinstance(spec, str) and _PLAIN_DTYPE.fullmatch(spec):
        return np.dtype(spec)
    shown = repr(spec[:40]) if isinstance(spec, str) else "record"
    raise DataError(f"The pickle is refused: its dtype {shown} is neither numbers nor text.")


def _require_type(value: Any, *types: type) -> Any:
    if not isinstance(value, types):
        raise TypeError(f"a {type(value).__name__} where a {types[0].__name__} belongs")
    return value


def _key(value: Any) -> Any:
    """Hashing a tuple that is nested deeply, or many times over, would crash or hang."""
    if isinstance(value, tuple):
        parts = list(value[: _MAX_KEY_PARTS + 1])
        for part in parts:
            if len(parts) > _MAX_KEY_PARTS:
                raise ValueError(f"a key of over {_MAX_KEY_PARTS} parts")
            parts.extend(part if isinstance(part, tuple) else ())
    return value


class _Machine:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        # The memo lets a pickle ask for any number of copies of one buffer.
        self._bytes_left = 8 * len(data) + (1 << 20)
        self._makers: dict[str, Callable[..., Any]] = {
            "builtins.bool": lambda value: _require_type(value, bool),
            "builtins.int": lambda value: _require_type(value, int),
            "builtins.float": lambda value: _require_type(value, float),
            "builtins.str": lambda value: _require_type(value, str),
            "builtins.complex": complex,
            "builtins.bytes": lambda *args: bytes(self._buffer(*args)),
            "builtins.bytearray": self._buffer,
            "builtins.set": self._set,
            "builtins.frozenset": lambda *args: frozenset(self._set(*args)),
            "collections.OrderedDict": self._dict,
            "_codecs.encode": lambda *args: bytes(self._buffer(*args)),
            "numpy.dtype": lambda spec, *_: _Pending(_dtype(spec), []),
            "numpy.ndarray": self._array,
            "numpy.core.multiarray._reconstruct": lambda *_: _Pending(None, []),
            "numpy.core.multiarray.scalar": self._scalar,
            "numpy.core.numeric._frombuffer": self._from_buffer,
        }

    def run(self) -> Any:
        for opcode, argument, _ in pickletools.genops(self._data):
            if opcode.name in _LITERALS:
                self._stack.append(argument)
            else:
                self._step(opcode.name, argument)
        if isinstance(value := self._stack.pop(), _Global | _Pending):
            raise ValueError("it ends before its value is built")
        return value

    def _step(self, opcode: str, argument: Any) -> None:
        stack = self._stack
        match opcode:
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT" | "PUT":
                slot = len(self._memo) if argument is None else argument
                self._memo[slot] = stack[-1]
                if isinstance(stack[-1], _Pending):
                    stack[-1].slots.append(slot)
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case "MARK":
                self._outer.append(stack)
                self._stack = []
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(int(opcode[-1]))))
            case "EMPTY_LIST" | "EMPTY_TUPLE" | "EMPTY_DICT" | "EMPTY_SET":
                stack.append(_EMPTY[opcode]())
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode == "NEWTRUE")
            case "APPEND" | "SETITEM":
                self._collect(opcode + "S", self._pop(1 if opcode == "APPEND" else 2))
            case "TUPLE" | "LIST" | "DICT" | "FROZENSET" | "APPENDS" | "SETITEMS" | "ADDITEMS":
                self._stack = self._outer.pop()
                self._collect(opcode, stack)
            case "GLOBAL" | "INST":
                stack.append(self._global(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(self._global(*self._pop(2)))
            case "REDUCE":
                maker, arguments = self._pop(2)
                stack.append(
                    self._makers[_require_type(maker, _Global).name](*_require_type(arguments, tuple))
                )
            case "BUILD":
                stack.append(self._build(*self._pop(2)))
            case _:
                raise DataError(f"The pickle is refused: plain data has no use for its opcode {opcode}.")

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _collect(self, opcode: str, items: list[Any]) -> None:
        stack = self._stack
        if opcode in ("LIST", "DICT"):
            stack.append([] if opcode == "LIST" else {})
        match opcode:
            case "TUPLE":
                stack.append(tuple(items))
            case "FROZENSET":
                stack.append(frozenset(self._set(items)))
            case "LIST" | "APPENDS":
                _require_type(stack[-1], list).extend(items)
            case "DICT" | "SETITEMS":
                _require_type(stack[-1], dict).update(zip(map(_key, items[::2]), items[1::2], strict=True))
            case "ADDITEMS":
                _require_type(stack[-1], set).update(self._set(items))

    def _global(self, module: str, name: str) -> _Global:
        named = f"{_require_type(module, str)}.{_require_type(name, str)}"
        usual = named.replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if usual not in self._makers:
            # os.system pickles under the name of the C module behind it.
            shown = re.sub(r"^(posix|nt)\.", "os.", named[:100])
            raise DataError(f"The pickle is refused: it names {shown!r}, and loading that could run code.")
        return _Global(usual)

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise DataError("The pickle is refused: it would take far more memory than its own size.")

    def _dict(self) -> dict[Any, Any]:
        """Takes no items, which would skip the check on keys. Pickle sets them afterwards."""
        return {}

    def _set(self, items: Any = ()) -> set[Any]:
        self._spend(len(_require_type(items, list, tuple)))
        return set(map(_key, items))

    def _buffer(self, content: Any = b"", encoding: str = "latin1") -> bytearray:
        """A writable copy. Protocol 2 has no bytes, and spells them as Latin-1 text."""
        self._spend(len(_require_type(content, bytes, bytearray, str)))
        if encoding not in ("latin1", "latin-1"):
            raise ValueError("bytes in an unknown encoding")
        return bytearray(content, "latin1") if isinstance(content, str) else bytearray(content)

    def _array(self, shape: Any, dtype: Any, content: Any, *, order: Any = "C") -> Any:
        dtype, buffer = _dtype(dtype), self._buffer(content)
        if len(_require_type(shape, tuple)) > 64 or not all(
            0 <= _require_type(edge, int) < 1 << 63 for edge in shape
        ):
            raise ValueError("an impossible array shape")
        if math.prod(shape) * dtype.itemsize != len(buffer):
            raise ValueError(f"an array of shape {shape} with {len(buffer)} bytes")
        return np.frombuffer(buffer, dtype).reshape(shape, order=order)

    def _from_buffer(self, content: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Any:
        if axes is not None:
            return self._array(shape, dtype, content).transpose(axes)
        return self._array(shape, dtype, content, order=order)

    def _scalar(self, dtype: Any, content: Any) -> Any:
        return self._array((), dtype, content)[()] if _dtype(dtype).itemsize else _dtype(dtype).type()

    def _build(self, pending: Any, state: Any) -> Any:
        if _require_type(pending, _Pending).dtype is not None:
            value = pending.dtype.newbyteorder(_require_type(state, tuple)[1])
        else:
            shape, dtype, fortran, content = _require_type(state, tuple)[-4:]
            value = self._array(shape, dtype, content, order="F" if fortran else "C")
        while pending.slots:
            self._memo[pending.slots.pop()] = value
        return value
