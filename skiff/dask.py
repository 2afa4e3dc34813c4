"""The `skiff://` protocol for Dask's `distributed`.

Dask finds `Backend` through an entry point, so a program does not import this module. It passes
`protocol="skiff"`, or uses a `skiff://` address. Every machine needs the same key.
"""

import asyncio
import errno
import itertools
import logging
import struct
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import numpy as np
from distributed import Worker
from distributed.comm import addressing, core, tcp, utils
from distributed.utils import ensure_ip, ensure_memoryview, get_ip

import skiff
from skiff import _internal
from skiff._deadlines import deadline_after, time_left
from skiff.service.wire import close_windows

PREFIX = "skiff://"
MAX_INLINE_FRAME = 64 << 10
# Up to this many bytes, a copy takes less time than a rendezvous with the reader.
RENDEZVOUS_THRESHOLD = 1 << 20
# Bytes per second. A writer waits for its reader about as long as a copy would take.
COPY_RATE = 2e9
ACCEPT_RETRY_DELAY = 0.5  # seconds
SIGNALS = "signals"
BY_RMA, BY_SEND = b"lent", b"sent"

log = logging.getLogger("distributed.comm.skiff")
_tasks: set[asyncio.Task[Any]] = set()


def _in_background(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def _settings(connection_args: dict[str, Any]) -> dict[str, Any]:
    return {"encrypt": True} if connection_args.get("require_encryption") else {}


class Comm(core.Comm):
    """A Dask connection over a Skiff endpoint. `Connector` and `Listener` create it.

    Frames are copied and sent as messages. If those over 64 KiB add up to more than 1 MiB and the
    peer is waiting in `read`, it reads them straight from the writer's memory instead.

    Args:
        endpoint: A connected endpoint, which the comm now owns.
        local: This side's `skiff://` address.
        peer: The other side's `skiff://` address.
        deserialize: Whether `read` deserializes the values in a message.
    """

    # The first message holds the number of frames, their lengths, and the inline frames. Each
    # large frame follows as a message of its own. Above RENDEZVOUS_THRESHOLD, the reader first
    # notifies the writer's SIGNALS window. If that arrives in time, the writer registers the frames
    # as windows and sends BY_RMA, and the reader notifies again once it has read them. Otherwise
    # the writer sends BY_SEND, and then the frames.

    def __init__(self, endpoint: skiff.Endpoint, local: str, peer: str, deserialize: bool) -> None:
        super().__init__(deserialize=deserialize)
        self._endpoint, self._local_addr, self._peer_addr = endpoint, local, peer
        self._closed = False
        self._tx_windows, self._rx_windows = itertools.count(), itertools.count()  # their names
        self._write_lock, self._read_lock = asyncio.Lock(), asyncio.Lock()
        self._signals: skiff.Window | None = None
        self._signals_due = 0
        self._has_sent_large = False
        self._close_error: OSError | None = None  # for `close` to raise

    @property
    def local_address(self) -> str:
        """The `skiff://` address by which the peer knows this side."""
        return self._local_addr

    @property
    def peer_address(self) -> str:
        """The peer's `skiff://` address."""
        return self._peer_addr

    @property
    def extra_info(self) -> dict[str, str | bool]:
        """The name of the `transport` in use, and whether the connection is `encrypted`."""
        return {"transport": self._endpoint.transport, "encrypted": self._endpoint.encrypted}

    def closed(self) -> bool:
        """Returns whether this side has closed, or the peer has and all its messages are read."""
        if not self._closed and _internal.is_drained(self._endpoint):  # or a pool would reuse it
            self._closed = True
            try:
                self._endpoint.close(0)
            except OSError as error:
                self._close_error = error
        return self._closed

    def _check_open(self) -> None:
        if self._closed:
            raise core.CommClosedError(f"{self!r} is closed")

    def _fail(self, error: BaseException) -> None:
        self.abort()
        if isinstance(error, OSError):
            raise core.CommClosedError(f"in {self!r}: {error}") from error

    async def write(self, msg: Any, serializers: Any = None, on_error: str = "message") -> int:
        """Serializes and sends a message. Once this returns, you may change the arrays in it.

        Args:
            msg: The message.
            serializers: The names of the Dask serializers to try. `None` means Dask's default.
            on_error: What Dask does with a value that it cannot serialize.

        Returns:
            The size of the serialized message in bytes.

        Raises:
            CommClosedError: The comm is closed, or the connection has failed.
        """
        self._check_open()
        context = {"sender": self.local_info, "recipient": self.remote_info}
        made = await utils.to_frames(
            msg,
            allow_offload=self.allow_offload,
            serializers=serializers,
            on_error=on_error,
            context=context | self.handshake_options,
            frame_split_size=tcp.TCP.max_shard_size,
        )
        frames = [ensure_memoryview(frame) for frame in made]
        lengths = [len(frame) for frame in frames]
        header = struct.pack(f"<{1 + len(frames)}Q", len(frames), *lengths)
        message = b"".join([header, *(each for each in frames if len(each) <= MAX_INLINE_FRAME)])
        large = [frame for frame in frames if len(frame) > MAX_INLINE_FRAME]
        async with self._write_lock:
            try:
                if sum(map(len, large)) > RENDEZVOUS_THRESHOLD:
                    await self._rendezvous(message, large)
                else:
                    self._endpoint.post_send(message)
                    if large:
                        self._send(_copies(large))
            except BaseException as error:
                self._fail(error)
                raise
        return len(header) + sum(lengths)

    def _send(self, frames: list[memoryview]) -> None:
        for frame in frames:
            self._has_sent_large = True
            self._endpoint.post_send(frame)

    async def _rendezvous(self, message: bytes, frames: list[memoryview]) -> None:
        """Sends large frames, and returns once the caller may change them."""
        if self._signals is None:
            self._signals = self._endpoint.register(bytearray(1), SIGNALS, "w")
        self._endpoint.post_send(message)
        self._signals_due += 1  # an earlier message's may not have come yet
        deadline = deadline_after(sum(map(len, frames)) / COPY_RATE)
        with suppress(TimeoutError):
            while self._signals_due:
                await self._signals.wait_async(time_left(deadline))
                self._signals_due -= 1
        if self._signals_due:
            self._endpoint.post_send(BY_SEND)
            self._send(await asyncio.to_thread(_copies, frames))
            return
        windows = [self._endpoint.register(frame, str(next(self._tx_windows))) for frame in frames]
        self._endpoint.post_send(BY_RMA)
        try:
            await self._signals.wait_async()
        except asyncio.CancelledError:
            close_windows(windows, 1)  # a fetch under way must not bring later values
            raise
        close_windows(windows, 0)

    async def _read_frames(self) -> list[memoryview]:
        message = memoryview(await self._endpoint.recv_async())
        (count,) = struct.unpack_from("<Q", message)
        lengths, start = struct.unpack_from(f"<{count}Q", message, 8), 8 + 8 * count
        frames = []
        for group in _frame_groups(lengths):
            space, taken = np.empty(sum(group), np.uint8).data, 0
            for length in group:
                frames.append(frame := space[taken : taken + length])
                taken += length
                if length <= MAX_INLINE_FRAME:
                    frame[:] = message[start : start + length]
                    start += length
        large = [frame for frame in frames if len(frame) > MAX_INLINE_FRAME]
        if sum(map(len, large)) > RENDEZVOUS_THRESHOLD:
            await self._signal()
            if await self._endpoint.recv_async() == BY_RMA:
                for read in [(await self._next_window()).post_read(out=each) for each in large]:
                    await read
                await self._signal()
                return frames
        for frame in large:
            await _internal.receive_into(self._endpoint, frame)
        return frames

    async def _signal(self) -> None:
        with suppress(ConnectionError):  # the writer may have sent all, and left
            signals = await self._endpoint.window_async(SIGNALS, timeout=None)
            await signals.notify_async()

    async def _next_window(self) -> skiff.RemoteWindow:
        return await self._endpoint.window_async(str(next(self._rx_windows)), timeout=None)

    async def read(self, deserializers: Any = None) -> Any:
        """Waits for the next message. Cancelling the wait aborts the connection.

        Args:
            deserializers: The names of the Dask deserializers to allow. `None` allows all.

        Returns:
            The message.

        Raises:
            CommClosedError: The comm is closed, or the connection has ended.
        """
        self._check_open()
        async with self._read_lock:
            try:
                frames = await self._read_frames()
            except BaseException as error:
                self._fail(error)
                raise
        try:
            return await utils.from_frames(
                frames, self.deserialize, deserializers, allow_offload=self.allow_offload
            )
        except EOFError as error:
            self.abort()
            raise core.CommClosedError("aborted the connection on truncated data") from error

    async def close(self) -> None:
        """Waits until the peer has received what was written, and closes the connection.

        Raises:
            CommClosedError: The peer took no data for `peer_timeout`, or it disconnected before a
                frame of over 64 KiB had arrived.
        """
        if not self._closed:
            self._closed = True
            try:
                async with self._write_lock:
                    await self._endpoint.close_async()
            except OSError as error:
                self._close_error = error
            finally:
                self.abort()
        cause, self._close_error = self._close_error, None
        # Both sides of Dask write a short last message as they close, and expect no error for it.
        if cause and (self._has_sent_large or not isinstance(cause, ConnectionError)):
            raise core.CommClosedError(f"in {self!r}: a message did not arrive: {cause}") from cause

    def abort(self) -> None:
        """Closes the connection at once. Messages that have not arrived may be lost."""
        self._closed = True
        with suppress(OSError):
            self._endpoint.close(0)


def _copies(frames: list[memoryview]) -> list[memoryview]:
    return [each if isinstance(each.obj, bytes) else np.array(each).data for each in frames]


def _frame_groups(lengths: tuple[int, ...]) -> list[list[int]]:
    """Groups the shards of each split buffer, since Dask joins adjacent shards without a copy."""
    groups: list[list[int]] = []
    for length in lengths:
        if not groups or groups[-1][-1] != tcp.TCP.max_shard_size:
            groups.append([])
        groups[-1].append(length)
    return groups


class Connector(core.Connector):
    """Opens connections to `skiff://` addresses."""

    async def connect(self, address: str, deserialize: bool = True, **connection_args: Any) -> Comm:
        """Connects to a `Listener`.

        Args:
            address: Its `HOST:PORT`, without the prefix.
            deserialize: Whether the comm deserializes the values in a message.
            **connection_args: Dask's options. `require_encryption` turns on Skiff's `encrypt`
                setting, and the others are ignored.

        Returns:
            The connected comm.

        Raises:
            FatalCommClosedError: The listener has a different key.
            OSError: The connection failed.
        """
        try:
            endpoint = await skiff.connect_async(address, **_settings(connection_args))
        except skiff.AuthenticationError as error:
            raise core.FatalCommClosedError(str(error)) from error
        comm = Comm(endpoint, "", PREFIX + address, deserialize)
        try:
            comm._local_addr = await _exchange_addresses(endpoint, comm.peer_address)
        except BaseException as error:
            comm._fail(error)
            raise
        return comm


async def _exchange_addresses(endpoint: skiff.Endpoint, peer_address: str) -> str:
    """Returns the address by which the peer knows this side."""
    await endpoint.send_async(peer_address.encode())
    return (await endpoint.recv_async()).decode()


def _is_loopback(host: str) -> bool:
    return host.startswith("127.") or host == "::1"


def _host_to_bind(host: str) -> str:
    """Resolves a name to IPv4, as tcp:// does. Skiff resolves one that maps to loopback."""
    if ":" in host:
        return host
    found: str = ensure_ip(host)
    return host if _is_loopback(found) and host != "localhost" else found


def _host_towards_scheduler(handler: object) -> str | None:
    """A Dask worker passes this as `default_host`, but only to Dask's own protocols."""
    server = getattr(handler, "__self__", None)
    if not isinstance(server, Worker):
        return None
    return str(get_ip(addressing.get_address_host(server.scheduler.address)))


class Listener(core.BaseListener):
    """Accepts `skiff://` connections. It binds and advertises the addresses that `tcp://` would.

    Args:
        address: The `HOST:PORT` to listen on, without the prefix. An empty host means all
            addresses.
        handler: The coroutine function that is called with each new `Comm`.
        deserialize: Whether those comms deserialize the values in a message.
        allow_offload: Whether Dask may serialize large messages on another thread.
        default_host: The host to advertise when listening on all addresses.
        default_port: The port to use if `address` has none. 0 picks a free one.
        **connection_args: Dask's options. `require_encryption` turns on Skiff's `encrypt`
            setting, and the others are ignored.
    """

    prefix = PREFIX

    def __init__(
        self,
        address: str,
        handler: Callable[[Comm], Coroutine[Any, Any, None]],
        deserialize: bool = True,
        allow_offload: bool = True,
        default_host: str | None = None,
        default_port: int = 0,
        **connection_args: Any,
    ) -> None:
        super().__init__()
        self._settings = _settings(connection_args)
        self.ip, self.port = addressing.parse_host_port(address, default_port)
        self._contact_host = self.ip
        self._handler, self._default_host = handler, default_host
        self.deserialize, self.allow_offload = deserialize, allow_offload
        self._listener: skiff.Listener | None = None

    def _listen(self, host: str) -> skiff.Listener:
        return skiff.listen(addressing.unparse_host_port(host, self.port), **self._settings)

    def _listen_on_all_addresses(self) -> skiff.Listener:
        try:
            return self._listen("::")  # which takes IPv4 too
        except OSError as error:
            if error.errno != errno.EAFNOSUPPORT:
                raise
            return self._listen("0.0.0.0")

    async def start(self) -> None:
        """Starts listening, and accepts connections in the background.

        Raises:
            OSError: The address cannot be bound.
        """
        if self.ip:
            self._listener = self._listen(_host_to_bind(self.ip))
        else:
            self._listener, self.ip = self._listen_on_all_addresses(), "0.0.0.0"
        self._contact_host, self.port = addressing.parse_host_port(self._listener.address)
        if self.ip in ("0.0.0.0", "::"):
            default = self._default_host or _host_towards_scheduler(self._handler)
            host = utils.ensure_concrete_host(self.ip, default_host=default)
            # With no default route Dask goes by the host name, which may map to loopback.
            if default or not _is_loopback(host):
                self._contact_host = host
        else:
            self.ip = self._contact_host
        _in_background(self._accept(self._listener))

    def stop(self) -> None:
        """Stops accepting connections."""
        if self._listener:
            self._listener.close()

    async def _accept(self, listener: skiff.Listener) -> None:
        while True:
            try:
                _in_background(self._serve(await listener.accept_async()))
            except skiff.ClosedError:
                return
            except OSError as error:  # waiting takes a descriptor, and they may have run out
                log.warning("%s cannot accept for now: %s", self.listen_address, error)
                await asyncio.sleep(ACCEPT_RETRY_DELAY)

    async def _serve(self, endpoint: skiff.Endpoint) -> None:
        comm = Comm(endpoint, self.listen_address, PREFIX + endpoint.address, self.deserialize)
        comm.allow_offload = self.allow_offload
        try:
            comm._local_addr = await _exchange_addresses(endpoint, comm.peer_address)
            await self.on_connection(comm)
        except OSError:
            log.info("Connection from %s closed before handshake completed", comm.peer_address)
            comm.abort()
            return
        await self._handler(comm)

    def get_host_port(self) -> tuple[str, int]:
        """Returns the host and the port that are bound, once `start` has run."""
        return self.ip, self.port

    @property
    def listen_address(self) -> str:
        """The `skiff://` address that is bound. Its host may be a wildcard."""
        return PREFIX + str(addressing.unparse_host_port(self.ip, self.port))

    @property
    def contact_address(self) -> str:
        """The `skiff://` address that peers should connect to."""
        return PREFIX + str(addressing.unparse_host_port(self._contact_host, self.port))


class Backend(tcp.BaseTCPBackend):
    """Gives Dask the `Connector` and the `Listener` for `skiff://` addresses."""

    _connector_class = Connector
    _listener_class = Listener
