"""Dask's `skiff://` addresses. Frames go as messages, but a waiting reader fetches large ones."""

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
from skiff import _core
from skiff.service.calls import deadline_after, time_left
from skiff.service.wire import take_back

PREFIX = "skiff://"
LONGEST_INLINE = 64 << 10
# Up to this many bytes, a copy takes less time than asking whether the other side is reading.
LONGEST_COPIED = 1 << 20
# Bytes a second. A writer waits for its reader about as long as a copy would take.
COPY_RATE = 2e9
ACCEPT_PAUSE = 0.5  # seconds
SIGNALS = "signals"
LENT, SENT = b"lent", b"sent"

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
    """A message is its count of frames, their lengths, and the short ones.

    Each long one follows as a message, which closing and exit see through. If they are more than
    LONGEST_COPIED in all, the reader first notifies SIGNALS that it is ready, and the writer says
    SENT; or, if that came in time, LENT. Each is then a window, and the reader notifies again when
    it has fetched them.
    """

    def __init__(self, endpoint: skiff.Endpoint, local: str, peer: str, deserialize: bool) -> None:
        super().__init__(deserialize=deserialize)
        self._endpoint, self._local_addr, self._peer_addr = endpoint, local, peer
        self._closed = False
        self._written, self._read = itertools.count(), itertools.count()  # name the windows
        self._writing, self._reading = asyncio.Lock(), asyncio.Lock()
        self._signals: skiff.Window | None = None
        self._signals_due = 0
        self._has_sent_large = False
        self._loss: OSError | None = None  # for `close` to raise

    @property
    def local_address(self) -> str:
        return self._local_addr

    @property
    def peer_address(self) -> str:
        return self._peer_addr

    @property
    def extra_info(self) -> dict[str, str | bool]:
        return {"transport": self._endpoint.transport, "encrypted": self._endpoint.encrypted}

    def closed(self) -> bool:
        if not self._closed and _core.is_spent(self._endpoint):  # or a pool would use it again
            self._closed = True
            try:
                self._endpoint.close(0)
            except OSError as error:
                self._loss = error
        return self._closed

    def _check_open(self) -> None:
        if self._closed:
            raise core.CommClosedError(f"{self!r} is closed")

    def _fail(self, error: BaseException) -> None:
        self.abort()
        if isinstance(error, OSError):
            raise core.CommClosedError(f"in {self!r}: {error}") from error

    async def write(self, msg: Any, serializers: Any = None, on_error: str = "message") -> int:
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
        message = b"".join([header, *(each for each in frames if len(each) <= LONGEST_INLINE)])
        large = [frame for frame in frames if len(frame) > LONGEST_INLINE]
        async with self._writing:
            try:
                if sum(map(len, large)) > LONGEST_COPIED:
                    await self._offer(message, large)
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

    async def _offer(self, message: bytes, frames: list[memoryview]) -> None:
        """Returns once the frames may change."""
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
            self._endpoint.post_send(SENT)
            self._send(await asyncio.to_thread(_copies, frames))
            return
        windows = [self._endpoint.register(frame, str(next(self._written))) for frame in frames]
        self._endpoint.post_send(LENT)
        try:
            await self._signals.wait_async()
        except asyncio.CancelledError:
            take_back(windows, 1)  # a fetch under way must not bring later values
            raise
        take_back(windows, 0)

    async def _read_frames(self) -> list[memoryview]:
        message = memoryview(await self._endpoint.recv_async())
        (count,) = struct.unpack_from("<Q", message)
        lengths, start = struct.unpack_from(f"<{count}Q", message, 8), 8 + 8 * count
        frames = []
        for run in _runs(lengths):
            space, taken = np.empty(sum(run), np.uint8).data, 0
            for length in run:
                frames.append(frame := space[taken : taken + length])
                taken += length
                if length <= LONGEST_INLINE:
                    frame[:] = message[start : start + length]
                    start += length
        large = [frame for frame in frames if len(frame) > LONGEST_INLINE]
        if sum(map(len, large)) > LONGEST_COPIED:
            await self._signal()
            if await self._endpoint.recv_async() == LENT:
                for read in [(await self._next_window()).post_read(out=each) for each in large]:
                    await read
                await self._signal()
                return frames
        for frame in large:
            await _core.receive_into(self._endpoint, frame)
        return frames

    async def _signal(self) -> None:
        with suppress(ConnectionError):  # the writer may have sent all, and left
            signals = await self._endpoint.window_async(SIGNALS, timeout=None)
            await signals.notify_async()

    async def _next_window(self) -> skiff.RemoteWindow:
        return await self._endpoint.window_async(str(next(self._read)), timeout=None)

    async def read(self, deserializers: Any = None) -> Any:
        self._check_open()
        async with self._reading:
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
        if not self._closed:
            self._closed = True
            try:
                async with self._writing:
                    await self._endpoint.close_async()
            except OSError as error:
                self._loss = error
            finally:
                self.abort()
        loss, self._loss = self._loss, None
        # Dask's two sides write short farewells as both hang up, and expect no error for those.
        if loss and (self._has_sent_large or not isinstance(loss, ConnectionError)):
            raise core.CommClosedError(f"in {self!r}: a message did not arrive: {loss}") from loss

    def abort(self) -> None:
        self._closed = True
        with suppress(OSError):
            self._endpoint.close(0)


def _copies(frames: list[memoryview]) -> list[memoryview]:
    return [each if isinstance(each.obj, bytes) else np.array(each).data for each in frames]


def _runs(lengths: tuple[int, ...]) -> list[list[int]]:
    """Dask joins the shards of a buffer without a copy if they lie in one. Others lie apart."""
    runs: list[list[int]] = []
    for length in lengths:
        if not runs or runs[-1][-1] != tcp.TCP.max_shard_size:
            runs.append([])
        runs[-1].append(length)
    return runs


class Connector(core.Connector):
    async def connect(self, address: str, deserialize: bool = True, **connection_args: Any) -> Comm:
        try:
            endpoint = await skiff.connect_async(address, **_settings(connection_args))
        except skiff.AuthenticationError as error:
            raise core.FatalCommClosedError(str(error)) from error
        comm = Comm(endpoint, "", PREFIX + address, deserialize)
        try:
            comm._local_addr = await _swap_addresses(endpoint, comm.peer_address)
        except BaseException as error:
            comm._fail(error)
            raise
        return comm


async def _swap_addresses(endpoint: skiff.Endpoint, theirs: str) -> str:
    """Each side learns by what address the other knows it."""
    await endpoint.send_async(theirs.encode())
    return (await endpoint.recv_async()).decode()


def _is_loopback(host: str) -> bool:
    return host.startswith("127.") or host == "::1"


def _host_to_bind(host: str) -> str:
    """As on tcp://, a name stands for its IPv4 address. Skiff knows better if that is loopback."""
    if ":" in host:
        return host
    found: str = ensure_ip(host)
    return host if _is_loopback(found) and host != "localhost" else found


def _host_towards_scheduler(handler: object) -> str | None:
    """A worker passes this as `default_host`, but only to Dask's own protocols."""
    server = getattr(handler, "__self__", None)
    if not isinstance(server, Worker):
        return None
    return str(get_ip(addressing.get_address_host(server.scheduler.address)))


class Listener(core.BaseListener):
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

    def _listen_everywhere(self) -> skiff.Listener:
        try:
            return self._listen("::")  # which takes IPv4 too
        except OSError as error:
            if error.errno != errno.EAFNOSUPPORT:
                raise
            return self._listen("0.0.0.0")

    async def start(self) -> None:
        if self.ip:
            self._listener = self._listen(_host_to_bind(self.ip))
        else:
            self._listener, self.ip = self._listen_everywhere(), "0.0.0.0"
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
                await asyncio.sleep(ACCEPT_PAUSE)

    async def _serve(self, endpoint: skiff.Endpoint) -> None:
        comm = Comm(endpoint, self.listen_address, PREFIX + endpoint.address, self.deserialize)
        comm.allow_offload = self.allow_offload
        try:
            comm._local_addr = await _swap_addresses(endpoint, comm.peer_address)
            await self.on_connection(comm)
        except OSError:
            log.info("Connection from %s closed before handshake completed", comm.peer_address)
            comm.abort()
            return
        await self._handler(comm)

    def get_host_port(self) -> tuple[str, int]:
        return self.ip, self.port

    @property
    def listen_address(self) -> str:
        return PREFIX + str(addressing.unparse_host_port(self.ip, self.port))

    @property
    def contact_address(self) -> str:
        return PREFIX + str(addressing.unparse_host_port(self._contact_host, self.port))


class Backend(tcp.BaseTCPBackend):
    _connector_class = Connector
    _listener_class = Listener
