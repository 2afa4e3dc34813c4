"""Calls and replies as messages, with large values in windows. See docs/internals/protocol.md."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skiff._core import Endpoint, RemoteWindow, Request, Window, commit_for_peer, host_array

GREETING = b"skiff service client 1"
CALL, REPLY, FORGET = 1, 2, 3
# Of a call.
NEWEST = 1  # it replaces the waiting calls of its function that have this flag
ALONE = 2  # no other is close behind it
# Of a reply.
TUPLE = 1
HAS_WINDOWS = 2

# Kind, flags, count of values, a call's name's length or a reply's errno, id, and three times.
HEADER = struct.Struct("<BBHIQddd")
MOST_VALUES = 64
MOST_DIMENSIONS = 8
MOST_INLINE = 64 << 10
# Of a call or a reply with no other ahead of it, so that such long messages never pile up.
MOST_INLINE_FIRST = 256 << 10
LONGEST_MESSAGE = MOST_INLINE_FIRST + MOST_INLINE
DLPACK_HOST = 1

NONE, BOOLEAN, INTEGER, REAL, TEXT, BLOB, ARRAY, ABSENT, FOREIGN = range(9)
# Kind, element type, dimensions, whether it is in a window, and a number or a length.
_VALUE = struct.Struct("<BBB?4xq")
_REAL = struct.Struct("<B7xd")
_NAMES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 float16"
DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(name)
    for code, name in [*enumerate(_NAMES.split(), 1), (32, "?"), (33, "c8"), (34, "c16")]
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


class Absent:
    """Stands for an argument that takes its default."""


def padded(data: bytes) -> bytes:
    """With one NUL at least, for C."""
    return data + bytes(8 - len(data) % 8)


def _is_foreign_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def _is_host_tensor(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == DLPACK_HOST


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def _plain(value: Any) -> NDArray[Any]:
    array = value if type(value) is np.ndarray else host_array(value)
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if array.dtype not in _CODES:
        raise TypeError(f"a service takes and gives arrays of numbers, not of {array.dtype}")
    if array.ndim > MOST_DIMENSIONS:
        raise ValueError(f"a service's arrays have at most {MOST_DIMENSIONS} dimensions")
    return array


def _pack_integer(value: int) -> bytes:
    if not -(1 << 63) <= value < 1 << 63:
        raise ValueError(f"{value} does not fit the 64 signed bits of a service's integers")
    return _VALUE.pack(INTEGER, 0, 0, False, value)


_PACK_SCALAR: dict[type, Callable[[Any], bytes]] = {
    NoneType: {None: _VALUE.pack(NONE, 0, 0, False, 0)}.__getitem__,
    bool: partial(_VALUE.pack, BOOLEAN, 0, 0, False),
    int: _pack_integer,
    float: partial(_REAL.pack, REAL),
}


def _pack_other_scalar(value: object) -> bytes | None:
    """NumPy's, and subclasses such as an IntEnum."""
    if value is Absent:
        return _VALUE.pack(ABSENT, 0, 0, False, 0)
    if isinstance(value, np.timedelta64):  # which NumPy counts as an integer
        return None
    if isinstance(value, np.floating) and np.isfinite(value) and math.isinf(value):
        raise ValueError(f"{value!s} does not fit the 64 bits of a service's floats")
    for kind, kin in ((bool, np.bool_), (int, np.integer), (float, np.floating)):
        if isinstance(value, (kind, kin)):
            return _PACK_SCALAR[kind](kind(value))
    return None


def pack(
    values: Sequence[Any], copies: bool, room: int = MOST_INLINE
) -> tuple[bytes, dict[int, Any]]:
    """Also gives the arrays that need windows, by position: those that do not fit `room`.

    With `copies`, the caller may change its arrays at once.
    """
    if len(values) > MOST_VALUES:
        raise ValueError(f"a service takes and gives at most {MOST_VALUES} values")
    parts, lent = [], {}
    for position, value in enumerate(values):
        if pack_scalar := _PACK_SCALAR.get(type(value)):
            parts.append(pack_scalar(value))
            continue
        code, shape = 0, ()
        if isinstance(value, np.ndarray) or _is_host_tensor(value):
            array = _plain(value)
            kind, code, shape, data = ARRAY, _CODES[array.dtype], array.shape, _bytes_of(array)
        elif isinstance(value, str):
            kind, data = TEXT, np.frombuffer(value.encode(errors="surrogateescape"), np.uint8)
        elif isinstance(value, bytes | bytearray):
            kind, data = BLOB, np.frombuffer(value, np.uint8)
        elif scalar := _pack_other_scalar(value):
            parts.append(scalar)
            continue
        elif _is_foreign_array(value) and not copies:
            parts.append(_VALUE.pack(FOREIGN, 0, 0, True, 0))
            lent[position] = value
            continue
        else:
            arrays = "host arrays" if copies else "arrays"
            raise TypeError(
                f"only {arrays}, numbers, str, bytes and None can go here, "
                f"not {type(value).__name__}"
            )
        parts.append(_VALUE.pack(kind, code, len(shape), data.size > room, data.size))
        parts.append(struct.pack(f"<{len(shape)}Q", *shape))
        if data.size > room:
            lent[position] = data.copy() if copies else data
        else:
            parts.append(padded(data.tobytes()))
            room -= data.size
    return b"".join(parts), lent


def may_move(value: object) -> bool:
    """As a tensor or a bytearray may."""
    return not isinstance(value, np.ndarray | bytes | str)


def lend(endpoint: Endpoint, call_id: int, lent: dict[int, Any]) -> list[Window]:
    windows: list[Window] = []
    try:
        windows.extend(endpoint.register(each, f"{call_id}.{at}") for at, each in lent.items())
    except BaseException:
        take_back(windows, 0)
        raise
    return windows


def take_back(windows: list[Window], timeout: float) -> None:
    with suppress(IndexError):  # another thread may take the last
        while True:
            with suppress(TimeoutError):  # the array is held until the peer lets go
                windows.pop().close(timeout)


class Fetch(NamedTuple):
    """A value that is being read from a window."""

    position: int
    kind: int
    read: Request[Any]
    window: RemoteWindow


def _finished(kind: int, array: NDArray[Any]) -> Any:
    if kind == TEXT:
        return str(array.data, errors="surrogateescape")
    return array.tobytes() if kind == BLOB else array


def unpack(
    endpoint: Endpoint, call_id: int, message: bytes, start: int, count: int, room: float = math.inf
) -> tuple[list[Any], list[Fetch]]:
    """A message's values. The large ones are there only after `complete`, and must fit `room`."""
    if count > MOST_VALUES:
        raise ValueError(f"a service takes and gives at most {MOST_VALUES} values")
    values: list[Any] = []
    fetches = []
    for position in range(count):
        kind, code, ndim, in_window, number = _VALUE.unpack_from(message, start)
        start += _VALUE.size
        if kind == REAL:
            values.append(_REAL.unpack_from(message, start - _VALUE.size)[1])
            continue
        if kind <= INTEGER or kind == ABSENT:
            values.append(Absent if kind == ABSENT else (None, number != 0, number)[kind])
            continue
        if ndim > MOST_DIMENSIONS:
            raise ValueError(f"value {position} has {ndim} dimensions")
        shape = struct.unpack_from(f"<{ndim}Q", message, start) if kind == ARRAY else (number,)
        start += 8 * ndim
        dtype = DTYPES[code] if kind == ARRAY else np.dtype(np.uint8)
        remote = endpoint.window(f"{call_id}.{position}") if in_window else None
        if remote is not None and kind == FOREIGN:
            shape, dtype, number = remote.shape, np.dtype(remote.dtype), remote.nbytes
        if math.prod(shape) * dtype.itemsize != number:
            raise ValueError(f"value {position} has {number} bytes for the shape {shape}")
        if remote is None:
            array = np.ndarray(shape, dtype, message, start).copy()
            values.append(_finished(kind, array))
            start += number + 8 - number % 8
        elif (room := room - number) < 0:
            raise MemoryError("they are larger than the daemon's memory quota")
        else:
            values.append(array := np.empty(shape, dtype))
            commit_for_peer(array)
            read = remote.post_read(out=array if kind == FOREIGN else _bytes_of(array))
            fetches.append(Fetch(position, kind, read, remote))
    return values, fetches


def complete(values: list[Any], fetches: list[Fetch], deadline: float = math.inf) -> None:
    """Waits for the fetches, and clears their list. After a timeout it may be called again."""
    for fetch in fetches.copy():
        fetch.read.wait(max(deadline - monotonic(), 0))
        if isinstance(array := values[fetch.position], np.ndarray):
            values[fetch.position] = _finished(fetch.kind, array)
    fetches.clear()


def no_such_function(name: str, published: Iterable[str]) -> str:
    """In the same words whichever side finds it missing."""
    known = ", ".join(published) or "none, as it has no --service"
    return f"the daemon has no function {name!r}; it publishes {known}"
