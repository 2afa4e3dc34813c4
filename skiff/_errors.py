"""Skiff's exceptions, and the one that stands for each of the engine's error codes."""

import errno


class AuthenticationError(ConnectionError, PermissionError):
    """The two sides of a connection hold different keys."""


class ClosedError(ConnectionError, ValueError):
    """The endpoint, listener or window was closed, or was inherited through a fork."""


class MissingWindowError(KeyError):
    """The peer has no window of that name."""

    def __str__(self) -> str:
        # KeyError would put the sentence in quotes.
        return Exception.__str__(self)


class WindowTimeoutError(MissingWindowError, TimeoutError):
    """The peer registered no window of that name in time."""


class NumberRangeError(ValueError, OverflowError):
    """A value does not fit the window's dtype, or a kernel's parameter."""


class CompileError(ValueError):
    """A kernel did not compile at the peer. The message holds the compiler's log."""


class ServiceError(RuntimeError):
    """A service's function raised. A note holds the daemon's traceback."""


class SupersededError(RuntimeError):
    """A service call was cancelled, or a newer one took its place."""


class ShardLostError(ConnectionError):
    """Every daemon that held a shard of a `ClusterArray` is lost.

    Attributes:
        shard: The shard's index.
        rows: The rows that it held.
    """

    shard: int
    rows: range


_EXCEPTIONS: dict[int, type[Exception]] = {
    errno.EBADF: ClosedError,
    errno.ESTALE: ClosedError,
    errno.ETIME: TimeoutError,
    errno.EKEYREJECTED: AuthenticationError,
    errno.EHOSTDOWN: ConnectionError,
    errno.EHOSTUNREACH: ConnectionError,
    errno.ENETUNREACH: ConnectionError,
    errno.ENODEV: ConnectionError,
    errno.ENOTCONN: ConnectionError,
    errno.EPROTO: ConnectionError,
    errno.EBADMSG: ConnectionError,
    errno.ENOBUFS: ConnectionError,
    errno.EEXIST: ValueError,
    errno.EINVAL: ValueError,
    errno.EMSGSIZE: ValueError,
    errno.ENOEXEC: CompileError,
    errno.ENOMEM: MemoryError,
    errno.EDQUOT: MemoryError,
    errno.ENXIO: IndexError,
    errno.EPROTOTYPE: TypeError,
}


def exception_for(code: int, message: str) -> Exception:
    # For the other codes OSError picks its own subclass, such as PermissionError.
    kind = _EXCEPTIONS.get(code, OSError)
    return kind(code, message) if issubclass(kind, OSError) else kind(message)
