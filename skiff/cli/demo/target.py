"""The demo's second process, which registers windows and then blocks on its standard input.

It exits at the end of that input, so it cannot outlive the demo, even if the demo is killed.
"""

import hashlib
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

import skiff

# How a window's memory was allocated decides which paths a transport can use.
ALLOCATORS: dict[str, Callable[..., NDArray[Any]]] = {
    "skiff.zeros": skiff.zeros,
    "numpy.zeros": np.zeros,
}


def word_window(memory: str) -> str:
    """The name of the 8-byte window on which latency is measured."""
    return f"{memory} word"


def _raw(array: NDArray[Any]) -> NDArray[np.void]:
    return array.view(np.dtype((np.void, array.itemsize)))


def digest(array: NDArray[Any]) -> bytes:
    """Hashes the bytes in C order, so that NaNs and records compare like any other value."""
    return hashlib.sha256(np.ascontiguousarray(_raw(array)).data).digest()


class Target:
    """The demo's handle on the second process."""

    def __init__(self, process: subprocess.Popen[bytes], array: NDArray[Any]) -> None:
        self._process = process
        self.address: str = self._request((array.shape, array.dtype))

    def take_digest(self, memory: str) -> bytes:
        """Has the target hash a window's memory, and then zero it."""
        found: bytes = self._request(memory)
        return found

    def _request(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
            response = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError):
            status = self._process.wait()
            raise ConnectionError(f"the second process ended with status {status}") from None
        if isinstance(response, Exception):
            raise response
        return response


@contextmanager
def start_target(array: NDArray[Any]) -> Iterator[Target]:
    """Runs a process with windows shaped like `array`."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    # In a process group of its own, it does not get the terminal's Ctrl-C.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
    ) as process:
        try:
            yield Target(process, array)
        finally:
            process.kill()


def _respond(value: object) -> None:
    with open(sys.stdout.fileno(), "wb", closefd=False) as pipe:
        pickle.dump(value, pipe)


def _serve_windows() -> None:
    shape, dtype = pickle.load(sys.stdin.buffer)
    arrays = {memory: zeros(shape, dtype) for memory, zeros in ALLOCATORS.items()}
    with skiff.listen(allow_kernels=True, allow_allocation=True) as listener:
        for memory, zeros in ALLOCATORS.items():
            listener.register(arrays[memory], memory, access="rw")
            listener.register(zeros(1, "int64"), word_window(memory), access="rw")
        _respond(listener.address)
        while True:
            array = arrays[pickle.load(sys.stdin.buffer)]
            found = digest(array)
            _raw(array)[...] = b""
            _respond(found)


def serve() -> None:
    with suppress(EOFError, BrokenPipeError):
        try:
            _serve_windows()
        except (OSError, MemoryError, TypeError, ValueError) as error:
            _respond(error)
