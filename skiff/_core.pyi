from collections.abc import Generator, Iterator, Mapping, Sequence
from os import PathLike
from types import GenericAlias
from typing import (
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    NoReturn,
    Self,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    type_check_only,
)

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from skiff._stores import Store
from skiff.service.calls import Times

__all__ = [
    "Batch",
    "Call",
    "Chain",
    "DeviceArray",
    "Endpoint",
    "Group",
    "Kernel",
    "Listener",
    "PinnedArray",
    "RemoteWindow",
    "Request",
    "Window",
    "WindowSet",
    "connect",
    "connect_async",
    "install",
    "listen",
    "live_resources",
    "pin",
    "uninstall",
]

# Anything with the buffer protocol, DLPack or the CUDA array interface, or a pyopencl array.
_Array: TypeAlias = Any
# Integers, slices, None, an ellipsis, and at most one integer array or mask.
_Index: TypeAlias = Any
_Op: TypeAlias = Literal["sum", "prod", "min", "max"]
_Access: TypeAlias = Literal["r", "w", "rw"]
_Number: TypeAlias = int | float | np.integer[Any] | np.floating[Any]
_Setting: TypeAlias = str | int | float | bool | PathLike[str] | list[str] | tuple[str, ...]
# A CUDA stream, a pyopencl queue, the integer handle of either, or False for no ordering.
_Stream: TypeAlias = Any
_Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Extent: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]
_Argument: TypeAlias = RemoteWindow | _Number
_Result = TypeVar("_Result")
_Same = TypeVar("_Same")

def listen(address: str = "127.0.0.1:0", **settings: _Setting) -> Listener: ...
def connect(
    address: str, timeout: float | None = None, *, wait: bool = False, **settings: _Setting
) -> Endpoint: ...
async def connect_async(
    address: str, timeout: float | None = None, *, wait: bool = False, **settings: _Setting
) -> Endpoint: ...
def live_resources() -> dict[str, int]: ...
def install(name: str, parameters: str, function: object, context: object = None) -> None: ...
def uninstall(name: str) -> None: ...
def pin(array: _Array) -> PinnedArray: ...

@final
class PinnedArray:
    @property
    def closed(self) -> bool: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

@final
class Listener:
    address: Final[str]
    @property
    def closed(self) -> bool: ...
    def register(
        self, array: _Array, name: str, access: _Access = "r", *, stream: _Stream = None
    ) -> Window: ...
    def register_all(
        self,
        arrays: Mapping[str, _Array],
        name: str,
        access: _Access = "r",
        *,
        stream: _Stream = None,
    ) -> WindowSet: ...
    def accept(self, timeout: float | None = None) -> Endpoint: ...
    async def accept_async(self, timeout: float | None = None) -> Endpoint: ...
    def stats(self) -> dict[str, int]: ...
    def close(self, timeout: float | None = None) -> None: ...
    async def close_async(self, timeout: float | None = None) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    async def __aenter__(self) -> Self: ...
    async def __aexit__(self, kind: object, error: object, traceback: object, /) -> None: ...

@final
class Endpoint:
    transport: Final[str]
    @property
    def refused(self) -> dict[str, str]: ...
    encrypted: Final[bool]
    workspace: Final[str | None]
    address: Final[str]
    @property
    def closed(self) -> bool: ...
    def register(
        self, array: _Array, name: str, access: _Access = "r", *, stream: _Stream = None
    ) -> Window: ...
    def register_all(
        self,
        arrays: Mapping[str, _Array],
        name: str,
        access: _Access = "r",
        *,
        stream: _Stream = None,
    ) -> WindowSet: ...
    def window(self, name: str, timeout: float | None = 0) -> RemoteWindow: ...
    async def window_async(self, name: str, timeout: float | None = 0) -> RemoteWindow: ...
    def windows(self, name: str, timeout: float | None = 0) -> dict[str, RemoteWindow]: ...
    async def windows_async(
        self, name: str, timeout: float | None = 0
    ) -> dict[str, RemoteWindow]: ...
    def window_names(self) -> list[str]: ...
    def zeros(
        self,
        shape: _Shape,
        dtype: DTypeLike = "float64",
        *,
        device: str = "cpu",
        name: str | None = None,
        timeout: float | None = None,
    ) -> RemoteWindow: ...
    async def zeros_async(
        self,
        shape: _Shape,
        dtype: DTypeLike = "float64",
        *,
        device: str = "cpu",
        name: str | None = None,
        timeout: float | None = None,
    ) -> RemoteWindow: ...
    def empty(
        self,
        shape: _Shape,
        dtype: DTypeLike = "float64",
        *,
        device: str = "cpu",
        name: str | None = None,
        timeout: float | None = None,
    ) -> RemoteWindow: ...
    async def empty_async(
        self,
        shape: _Shape,
        dtype: DTypeLike = "float64",
        *,
        device: str = "cpu",
        name: str | None = None,
        timeout: float | None = None,
    ) -> RemoteWindow: ...
    def chain(self) -> Chain: ...
    def batch(self) -> Batch: ...
    def send(self, data: _Array, timeout: float | None = None) -> None: ...
    async def send_async(self, data: _Array, timeout: float | None = None) -> None: ...
    def post_send(self, data: _Array) -> Request[None]: ...
    def recv(self, timeout: float | None = None) -> bytes: ...
    async def recv_async(self, timeout: float | None = None) -> bytes: ...
    def fence(self, timeout: float | None = None) -> None: ...
    async def fence_async(self, timeout: float | None = None) -> None: ...
    def stats(self) -> dict[str, int]: ...
    def fileno(self) -> int: ...
    def close(self, timeout: float | None = None) -> None: ...
    async def close_async(self, timeout: float | None = None) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    async def __aenter__(self) -> Self: ...
    async def __aexit__(self, kind: object, error: object, traceback: object, /) -> None: ...

@final
class Window:
    name: Final[str]
    access: Final[_Access]
    @property
    def closed(self) -> bool: ...
    def wait(self, timeout: float | None = None) -> int | None: ...
    async def wait_async(self, timeout: float | None = None) -> int | None: ...
    def enqueue_wait(self, *, stream: _Stream = None, timeout: float | None = None) -> None: ...
    def close(self, timeout: float | None = 1.0) -> None: ...
    async def close_async(self, timeout: float | None = 1.0) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

class WindowSet(Mapping[str, Window]):
    __slots__ = ("__weakref__", "_name", "_windows")
    def __init__(self, *args: object, **kwargs: object) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def closed(self) -> bool: ...
    def __getitem__(self, key: str) -> Window: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
    def __hash__(self) -> int: ...
    def close(self, timeout: float | None = 1.0) -> None: ...
    async def close_async(self, timeout: float | None = 1.0) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

@final
class RemoteWindow:
    __array_ufunc__: ClassVar[None]
    name: Final[str | Any]  # None only from `zeros` or `empty` without a name
    shape: Final[tuple[int, ...]]
    ndim: Final[int]
    size: Final[int]
    dtype: Final[np.dtype[Any] | str]
    nbytes: Final[int]
    device: Final[str]
    access: Final[_Access]
    @property
    def path(self) -> str: ...
    @property
    def path_reason(self) -> str: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[NDArray[Any]]: ...
    def __iadd__(self, other: object, /) -> NoReturn: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
    def __getitem__(self, at: _Index, /) -> NDArray[Any]: ...
    def __setitem__(self, at: _Index, value: ArrayLike | _Array, /) -> None: ...
    def write(
        self,
        data: _Array,
        at: _Index = ...,
        *,
        local_at: _Index = ...,
        op: _Op | Kernel | None = None,
        scale: _Number | None = None,
        args: Sequence[_Argument] = (),
        notify: bool = False,
        tag: SupportsIndex | None = None,
        narrow: bool = False,
        stream: _Stream = None,
        timeout: float | None = None,
    ) -> None: ...
    async def write_async(
        self,
        data: _Array,
        at: _Index = ...,
        *,
        local_at: _Index = ...,
        op: _Op | Kernel | None = None,
        scale: _Number | None = None,
        args: Sequence[_Argument] = (),
        notify: bool = False,
        tag: SupportsIndex | None = None,
        narrow: bool = False,
        stream: _Stream = None,
        timeout: float | None = None,
    ) -> None: ...
    def post_write(
        self,
        data: _Array,
        at: _Index = ...,
        *,
        local_at: _Index = ...,
        op: _Op | Kernel | None = None,
        scale: _Number | None = None,
        args: Sequence[_Argument] = (),
        notify: bool = False,
        tag: SupportsIndex | None = None,
        narrow: bool = False,
        stream: _Stream = None,
    ) -> Request[None]: ...
    def enqueue_write(
        self,
        data: _Array,
        at: _Index = ...,
        *,
        local_at: _Index = ...,
        op: _Op | Kernel | None = None,
        scale: _Number | None = None,
        args: Sequence[_Argument] = (),
        notify: bool = False,
        tag: SupportsIndex | None = None,
        narrow: bool = False,
        stream: _Stream = None,
        timeout: float | None = None,
    ) -> None: ...
    def read(
        self,
        at: _Index = ...,
        *,
        out: _Array | None = None,
        local_at: _Index = ...,
        op: Kernel | None = None,
        args: Sequence[_Argument] = (),
        narrow: bool = False,
        stream: _Stream = None,
        timeout: float | None = None,
    ) -> _Array: ...
    async def read_async(
        self,
        at: _Index = ...,
        *,
        out: _Array | None = None,
        local_at: _Index = ...,
        op: Kernel | None = None,
        args: Sequence[_Argument] = (),
        narrow: bool = False,
        stream: _Stream = None,
        timeout: float | None = None,
    ) -> _Array: ...
    def post_read(
        self,
        at: _Index = ...,
        *,
        out: _Array | None = None,
        local_at: _Index = ...,
        op: Kernel | None = None,
        args: Sequence[_Argument] = (),
        narrow: bool = False,
        stream: _Stream = None,
    ) -> Request[_Array]: ...
    def enqueue_read(
        self,
        at: _Index = ...,
        *,
        out: _Array,
        local_at: _Index = ...,
        op: Kernel | None = None,
        args: Sequence[_Argument] = (),
        narrow: bool = False,
        stream: _Stream = None,
        timeout: float | None = None,
    ) -> _Array: ...
    def reduce(
        self, op: _Op, at: _Index = ..., *, timeout: float | None = None
    ) -> np.number[Any]: ...
    async def reduce_async(
        self, op: _Op, at: _Index = ..., *, timeout: float | None = None
    ) -> np.number[Any]: ...
    def fetch_add(
        self, value: _Number, at: _Index = ..., *, timeout: float | None = None
    ) -> np.number[Any]: ...
    async def fetch_add_async(
        self, value: _Number, at: _Index = ..., *, timeout: float | None = None
    ) -> np.number[Any]: ...
    def compare_swap(
        self, expected: _Number, value: _Number, at: _Index = ..., *, timeout: float | None = None
    ) -> np.number[Any]: ...
    async def compare_swap_async(
        self, expected: _Number, value: _Number, at: _Index = ..., *, timeout: float | None = None
    ) -> np.number[Any]: ...
    def notify(self, timeout: float | None = None, *, tag: SupportsIndex | None = None) -> None: ...
    async def notify_async(
        self, timeout: float | None = None, *, tag: SupportsIndex | None = None
    ) -> None: ...
    def free(self, timeout: float | None = None) -> None: ...
    async def free_async(self, timeout: float | None = None) -> None: ...

@final
class Request(Generic[_Result]):
    def __init__(self, *args: object, **kwargs: object) -> None: ...
    @classmethod
    def __class_getitem__(cls, result_type: Any) -> GenericAlias: ...
    def done(self) -> bool: ...
    def wait(self, timeout: float | None = None) -> _Result: ...
    async def wait_async(self, timeout: float | None = None) -> _Result: ...
    def __await__(self) -> Generator[Any, None, _Result]: ...
    def cancel(self) -> None: ...

@final
class DeviceArray:
    shape: Final[tuple[int, ...]]
    ndim: Final[int]
    size: Final[int]
    nbytes: Final[int]
    dtype: Final[np.dtype[Any] | str]
    device: Final[str]
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, at: _Index, /) -> DeviceArray: ...
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn: ...
    def numpy(self, *, stream: _Stream = None) -> NDArray[Any]: ...
    def copy_from(self, data: _Array, *, stream: _Stream = None) -> None: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

@final
class Kernel:
    def __init__(self, parameters: str, body: str, preamble: str = "") -> None: ...
    @staticmethod
    def cuda(source: str, name: str, parameters: str | None = None) -> Kernel: ...
    @staticmethod
    def opencl(source: str, name: str, parameters: str | None = None) -> Kernel: ...
    @staticmethod
    def opencl_binary(
        binary: bytes | bytearray | memoryview, name: str, parameters: str
    ) -> Kernel: ...
    @staticmethod
    def installed(name: str, parameters: str) -> Kernel: ...
    parameters: Final[tuple[str, ...]]
    @property
    def pointers(self) -> dict[str, tuple[str, _Access]]: ...
    filters: Final[bool]
    def __call__(
        self,
        *args: _Argument,
        count: _Extent | None = None,
        group: _Extent | None = None,
        shared_bytes: int = 0,
        timeout: float | None = None,
    ) -> None: ...
    async def call_async(
        self,
        *args: _Argument,
        count: _Extent | None = None,
        group: _Extent | None = None,
        shared_bytes: int = 0,
        timeout: float | None = None,
    ) -> None: ...
    def post(
        self,
        *args: _Argument,
        count: _Extent | None = None,
        group: _Extent | None = None,
        shared_bytes: int = 0,
    ) -> Request[None]: ...

@type_check_only
class _Prepared:
    @property
    def closed(self) -> bool: ...
    def write(
        self,
        window: RemoteWindow,
        data: _Array,
        at: _Index = ...,
        *,
        local_at: _Index = ...,
        op: _Op | Kernel | None = None,
        scale: _Number | None = None,
        args: Sequence[_Argument] = (),
        notify: bool = False,
        tag: SupportsIndex | None = None,
        narrow: bool = False,
        stream: _Stream = None,
    ) -> Self: ...
    def read(
        self,
        window: RemoteWindow,
        at: _Index = ...,
        *,
        out: _Array | None = None,
        local_at: _Index = ...,
        op: Kernel | None = None,
        args: Sequence[_Argument] = (),
        narrow: bool = False,
        stream: _Stream = None,
    ) -> Self: ...
    def notify(self, window: RemoteWindow, *, tag: SupportsIndex | None = None) -> Self: ...
    def run(self, timeout: float | None = None) -> list[_Array]: ...
    async def run_async(self, timeout: float | None = None) -> list[_Array]: ...
    def post(self) -> Request[list[_Array]]: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

@final
class Chain(_Prepared):
    def batch(self, batch: Batch) -> Self: ...
    def launch(
        self,
        kernel: Kernel,
        *args: _Argument,
        count: _Extent | None = None,
        group: _Extent | None = None,
        shared_bytes: int = 0,
    ) -> Self: ...
    def wait(self, window: RemoteWindow) -> Self: ...
    def forward(
        self,
        source: RemoteWindow,
        target: RemoteWindow | Window,
        at: _Index = ...,
        *,
        local_at: _Index = ...,
        op: _Op | Kernel | None = None,
        scale: _Number | None = None,
        args: Sequence[_Argument] = (),
        notify: bool = True,
        tag: SupportsIndex | None = None,
        narrow: bool = False,
        address: str | None = None,
    ) -> Self: ...
    def leave(self, times: int | None = None, timeout: float | None = None) -> Self: ...
    async def leave_async(self, times: int | None = None, timeout: float | None = None) -> Self: ...
    def join(self, times: int | None = None, timeout: float | None = None) -> int: ...
    async def join_async(self, times: int | None = None, timeout: float | None = None) -> int: ...
    def close(self, timeout: float | None = None) -> None: ...
    async def close_async(self, timeout: float | None = None) -> None: ...

@final
class Batch(_Prepared):
    def __len__(self) -> int: ...
    def enqueue(self, *, stream: _Stream = None, timeout: float | None = None) -> None: ...
    def close(self) -> None: ...

@final
class Group:
    def __init__(
        self, rank: int, size: int, address: str, timeout: float | None = ..., **settings: _Setting
    ) -> None: ...
    @staticmethod
    def from_env(timeout: float | None = ..., **settings: _Setting) -> Group: ...
    @staticmethod
    def from_store(
        store: Store,
        rank: int,
        size: int,
        timeout: float | None = ...,
        *,
        address: str | None = None,
        **settings: _Setting,
    ) -> Group: ...
    rank: Final[int]
    size: Final[int]
    @property
    def closed(self) -> bool: ...
    def barrier(self, timeout: float | None = None) -> None: ...
    async def barrier_async(self, timeout: float | None = None) -> None: ...
    def broadcast(
        self, array: _Same, root: int = 0, *, stream: _Stream = None, timeout: float | None = None
    ) -> _Same: ...
    async def broadcast_async(
        self, array: _Same, root: int = 0, *, stream: _Stream = None, timeout: float | None = None
    ) -> _Same: ...
    def allgather(
        self, array: _Same, *, stream: _Stream = None, timeout: float | None = None
    ) -> _Same: ...
    async def allgather_async(
        self, array: _Same, *, stream: _Stream = None, timeout: float | None = None
    ) -> _Same: ...
    def allreduce(
        self, array: _Same, op: _Op = "sum", *, stream: _Stream = None, timeout: float | None = None
    ) -> _Same: ...
    async def allreduce_async(
        self, array: _Same, op: _Op = "sum", *, stream: _Stream = None, timeout: float | None = None
    ) -> _Same: ...
    def peer(self, rank: int, timeout: float | None = None) -> Endpoint: ...
    def stats(self) -> dict[str, int]: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

@final
class Call:
    @property
    def times(self) -> Times | None: ...
    def done(self) -> bool: ...
    def wait(self, timeout: float | None = None) -> Any: ...
    async def wait_async(self, timeout: float | None = None) -> Any: ...
    def __await__(self) -> Generator[Any, None, Any]: ...
    def cancel(self) -> None: ...
