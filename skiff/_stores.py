"""The key-value stores through which a group's ranks find rank 0."""

import functools
import importlib.util
import os
from datetime import timedelta
from typing import Any, Protocol

_MAX_WAIT = 24 * 3600  # PyTorch's client takes no infinite timeout


class Store(Protocol):
    """The part of `torch.distributed.Store` that a group uses."""

    def set(self, key: str, value: str, /) -> object: ...
    def get(self, key: str, /) -> bytes | str: ...
    def check(self, keys: list[str], /) -> bool: ...


def checked(store: Store) -> Store:
    if not all(callable(getattr(store, name, None)) for name in ("set", "get", "check")):
        raise TypeError(f"a store has set, get and check, and a {type(store).__name__} does not")
    return store


def read(store: Store, key: str) -> bytes:
    """Empty if the key has not been set, for which `get` would wait."""
    value = store.get(key) if store.check([key]) else b""
    return value.encode() if isinstance(value, str) else bytes(value)


class TorchrunStore:
    """The store of torchrun's agent. PyTorch is imported only if the group asks for something."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timedelta(seconds=min(max(timeout, 1), _MAX_WAIT))

    @functools.cached_property
    def _client(self) -> Any:
        store_type = importlib.import_module("torch.distributed").TCPStore
        host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        return store_type(host, port, is_master=False, timeout=self._timeout)

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._client, method)(*arguments)
        except RuntimeError as error:
            place = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
            raise ConnectionError(f"cannot use torchrun's store at {place}: {error}") from error

    def set(self, key: str, value: str) -> None:
        self._call("set", key, value)

    def get(self, key: str) -> bytes:
        return bytes(self._call("get", key))

    def check(self, keys: list[str]) -> bool:
        return bool(self._call("check", keys))


def launcher_store(timeout: float) -> Store | None:
    """torchrun may start a Python that has no PyTorch, whose ranks then meet as C programs do."""
    is_offered = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and all(
        name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
    )
    return TorchrunStore(timeout) if is_offered and importlib.util.find_spec("torch") else None
