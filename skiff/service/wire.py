"""The values of calls and replies, as the server packs them. See docs/internals/protocol.md.

The client is in pyx/service/. Python's uses only `describe`, `DTYPES` and `error_for` from here.
"""

import errno
import math
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skiff._core import Endpoint, RemoteWindow, Request, Window
from skiff._errors import ServiceError, SupersededError
from skiff._internal import commit_for_peer, host_array

PRIVATE_DATA = b"skiff service client 1"
CALL, REPLY, FORGET = 1, 2, 3
# A call's flags.
NEWEST = 1  # it replaces the waiting calls of its function that have this flag
ALONE = 2  # no other is close behind it
# A reply's flags.
TUPLE = 1
HAS_WINDOWS = 2

# Kind, flags, count of values, a call's name's length or a reply's errno, id, and three times.
HEADER = struct.Struct("<BBHIQddd")
MAX_VALUES = 64
MAX_DIMENSIONS = 8
MAX_INLINE = 64 << 10
# Only for a call or a reply with no other ahead of it, so that long messages never pile up.
MAX_INLINE_FIRST = 256 << 10
MAX_MESSAGE = MAX_INLINE_FIRST + MAX_INLINE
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
_SCALAR_KINDS = {NoneType: NONE, bool: BOOLEAN, int: INTEGER, float: REAL}
_ERRORS: dict[int, type[Exception]] = {
    errno.EINVAL: TypeError,
    errno.ENOENT: AttributeError,
    errno.ENOMEM: MemoryError,
    errno.ETIMEDOUT: TimeoutError,
    errno.ECANCELED: SupersededError,
}

# A kind, an element type, a shape, the payload, and whether its owner may move its memory, as a
# tensor's or a bytearray's may. The payload is a number, an array of bytes, or a FOREIGN array.
Value = tuple[int, int, tuple[int, ...], Any, bool]


class Absent:
    """Stands for an argument that takes its default."""


def padded(data: bytes) -> bytes:
    """Pads to a multiple of 8 bytes, with at least one NUL for C."""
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
    if array.ndim > MAX_DIMENSIONS:
        raise ValueError(f"a service's arrays have at most {MAX_DIMENSIONS} dimensions")
    return array


def _scalar(value: object) -> object:
    """Python's own number for one of NumPy's, or for a subclass such as an IntEnum."""
    if isinstance(value, np.timedelta64):  # which NumPy counts as an integer
        return value
    if isinstance(value, np.floating) and np.isfinite(value) and math.isinf(value):
        raise ValueError(f"{value!s} does not fit the 64 bits of a service's floats")
    for plain, numpy_type in ((bool, np.bool_), (int, np.integer), (float, np.floating)):
        if isinstance(value, (plain, numpy_type)):
            return plain(value)
    return value


def _describe(value: Any, host_only: bool) -> Value:
    if (kind := _SCALAR_KINDS.get(type(value))) is not None:
        if kind == INTEGER and not -(1 << 63) <= value < 1 << 63:
            raise ValueError(f"{value} does not fit the 64 signed bits of a service's integers")
        return kind, 0, (), 0 if value is None else value, False
    if (is_numpy := isinstance(value, np.ndarray)) or _is_host_tensor(value):
        array = _plain(value)
        return ARRAY, _CODES[array.dtype], array.shape, _bytes_of(array), not is_numpy
    if isinstance(value, str):
        return TEXT, 0, (), np.frombuffer(value.encode(errors="surrogateescape"), np.uint8), False
    if isinstance(value, bytes | bytearray):
        return BLOB, 0, (), np.frombuffer(value, np.uint8), isinstance(value, bytearray)
    if value is Absent:
        return ABSENT, 0, (), 0, False
    if (scalar := _scalar(value)) is not value:
        return _describe(scalar, host_only)
    if _is_foreign_array(value) and not host_only:
        return FOREIGN, 0, (), value, True
    arrays = "host arrays" if host_only else "arrays"
    raise TypeError(
        f"only {arrays}, numbers, str, bytes and None can go here, not {type(value).__name__}"
    )


def describe(values: Sequence[Any], host_only: bool) -> list[Value]:
    """Checks that arguments or results can travel, and gives each in the protocol's terms."""
    if len(values) > MAX_VALUES:
        raise ValueError(f"a service takes and gives at most {MAX_VALUES} values")
    return [_describe(value, host_only) for value in values]


def pack(values: Sequence[Any], limit: int = MAX_INLINE) -> tuple[bytes, dict[int, Any]]:
    """Packs a reply's values. Also gives copies of those beyond `limit` bytes, by position."""
    parts, large = [], {}
    for position, (kind, code, shape, payload, _) in enumerate(describe(values, host_only=True)):
        if kind == REAL:
            parts.append(_REAL.pack(REAL, payload))
        elif not TEXT <= kind <= ARRAY:
            parts.append(_VALUE.pack(kind, 0, 0, False, payload))
        else:
            parts.append(_VALUE.pack(kind, code, len(shape), payload.size > limit, payload.size))
            parts.append(struct.pack(f"<{len(shape)}Q", *shape))
            if payload.size > limit:
                large[position] = payload.copy()
            else:
                parts.append(padded(payload.tobytes()))
                limit -= payload.size
    return b"".join(parts), large


def register_values(endpoint: Endpoint, call_id: int, large: dict[int, Any]) -> list[Window]:
    """Registers the large values of a reply, under the names by which the client reads them."""
    windows: list[Window] = []
    try:
        windows.extend(endpoint.register(each, f"{call_id}.{at}") for at, each in large.items())
    except BaseException:
        close_windows(windows, 0)
        raise
    return windows


def close_windows(windows: list[Window], timeout: float) -> None:
    """Closes the windows, and empties their list."""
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


Unpacked = tuple[list[Any], list[Fetch]]


def _decoded(kind: int, array: NDArray[Any]) -> Any:
    if kind == TEXT:
        return str(array.data, errors="surrogateescape")
    return array.tobytes() if kind == BLOB else array


def unpack(
    endpoint: Endpoint, call_id: int, message: bytes, start: int, count: int, limit: float
) -> Unpacked:
    """Unpacks a call's values, and starts to read the large ones, of at most `limit` bytes."""
    if count > MAX_VALUES:
        raise ValueError(f"a service takes and gives at most {MAX_VALUES} values")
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
        if ndim > MAX_DIMENSIONS:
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
            values.append(_decoded(kind, array))
            start += number + 8 - number % 8
        elif (limit := limit - number) < 0:
            raise MemoryError("they are larger than the daemon's memory quota")
        else:
            values.append(array := np.empty(shape, dtype))
            commit_for_peer(array)
            read = remote.post_read(out=array if kind == FOREIGN else _bytes_of(array))
            fetches.append(Fetch(position, kind, read, remote))
    return values, fetches


def complete(values: list[Any], fetches: list[Fetch]) -> None:
    """Waits for the reads that `unpack` has started, and clears their list."""
    for fetch in fetches:
        fetch.read.wait()
        values[fetch.position] = _decoded(fetch.kind, values[fetch.position])
    fetches.clear()


def error_for(code: int, text: str, trace: str = "") -> Exception:
    """Returns the exception for a call that has failed with this errno value."""
    error = _ERRORS.get(code, ServiceError)(text)
    if trace:
        error.add_note(f"At the daemon:\n{trace.rstrip()}")
    return error


def no_such_function(name: str, published: Iterable[str]) -> str:
    """Returns the error's text, which is the same whichever side finds the function missing."""
    known = ", ".join(published) or "none, as it has no --service"
    return f"the daemon has no function {name!r}; it publishes {known}"
