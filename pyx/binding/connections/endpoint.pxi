# One side of a connection.

# seconds to wait for the peer to announce its next window
cdef double ANNOUNCE_TIMEOUT = 1

cdef enum:
    MAX_LISTED_NAMES = 8  # in an error's text
    MAX_LISTED_LENGTH = 40
    MAX_SEARCHED_WINDOWS = 256  # for those names


@cython.final
@cython.no_gc_clear
cdef class Endpoint(WindowOwner):
    """A connection to one peer, from `connect`, `Listener.accept` or `Group.peer`.

    Its transfers take effect in the order issued. It is a context manager, for `async with` too.
    """
    cdef skiff_endpoint* handle
    cdef Pending first_detached
    cdef Pending last_detached
    cdef object detached_error
    cdef bint reports_loss  # exit has closed it, and has reported none yet
    cdef list saved_messages
    cdef uint64_t max_message  # or 0
    cdef set triggered_chains  # kept here, since collecting one would stop it
    cdef object accepted_by  # a weak reference to its Listener, or None
    cdef object group  # the group that owns the handle, or None
    cdef tuple route  # the address and settings with which a reference connects again, or None

    def __cinit__(self):
        self.saved_messages = []
        self.triggered_chains = set()

    def __dealloc__(self):
        if self.handle != NULL and self.group is None:
            with nogil:
                skiff_close(self.handle)

    def __repr__(self):
        state = " closed" if self.is_closed else ""
        try:
            return f"<skiff.Endpoint to {self.address} over {self.transport}{state}>"
        except ConnectionError:  # inherited through a fork
            return "<skiff.Endpoint closed>"

    cdef skiff_endpoint_info describe(self) except *:
        cdef skiff_endpoint_info info
        memset(&info, 0, sizeof(info))
        info.size = sizeof(info)
        check(skiff_describe(self.handle, &info))
        return info

    @property
    def transport(self):
        """The name of the transport in use, such as "shm" or "tcp"."""
        return from_engine(self.describe().transport)

    @property
    def refused(self):
        """Why each other transport was passed over, by its name."""
        lines = from_engine(self.describe().refused).splitlines()
        return dict([line.partition(": ")[::2] for line in lines])

    @property
    def encrypted(self):
        """Whether the connection is encrypted, as it is by default between hosts."""
        return self.describe().encrypted

    @property
    def address(self):
        """The peer's address."""
        return from_engine(self.describe().peer_address)

    @property
    def workspace(self):
        """The workspace in which a daemon has put us, or None with any other peer."""
        cdef const char* name = self.describe().workspace
        return from_engine(name) or None if name != NULL else None

    def window(self, name, timeout=0):
        """Returns the peer's `RemoteWindow` of that name.

        Args:
            name: The name under which the peer has registered it.
            timeout: The seconds to wait for the peer to register it, or None to wait while the peer
                lives.

        Raises:
            MissingWindowError: The peer has no such window. After a timeout it is a
                `WindowTimeoutError`.
        """
        return self.look_up(name, False, parse_timeout(timeout))

    async def window_async(self, name, timeout=0):
        """The awaitable form of `window`."""
        return await _look_up(self, name, False, parse_timeout(timeout))

    def windows(self, name, timeout=0):
        """Returns the windows that the peer has registered with `register_all`, by their keys.

        Args:
            name: The name that the peer gave them. Any other window "NAME/KEY" is included too.
            timeout: The seconds to wait for the peer to register them, or None to wait while the
                peer lives.

        Returns:
            A dict from each key to its `RemoteWindow`, in the order of their registration.

        Raises:
            MissingWindowError: The peer has no such windows. After a timeout it is a
                `WindowTimeoutError`.
        """
        return self.look_up(name, True, parse_timeout(timeout))

    async def windows_async(self, name, timeout=0):
        """The awaitable form of `windows`."""
        return await _look_up(self, name, True, parse_timeout(timeout))

    def window_names(self):
        """Returns the names of the peer's windows."""
        self.sync_window_table()
        return [name for name in self.known_names(sys.maxsize) if name]

    cdef object look_up(self, object name, bint is_set, double timeout):
        found = self.find(name, is_set, timeout)
        if found is None and timeout == 0:
            self.sync_window_table()
            found = self.find(name, is_set, 0)
        if found is None:
            raise self.missing_window(name, is_set, timeout)
        return found

    cdef object find(self, object name, bint is_set, double timeout):
        if is_set:
            return find_set(self, name, timeout)
        cdef bytes text = window_name(name)
        cdef WindowLookup lookup
        lookup.endpoint, lookup.name = self.handle, text
        if wait_until(wait_for_window, &lookup, timeout):
            return new_remote_window(self, &lookup.info)
        return None

    cdef int sync_window_table(self) except -1:
        """Learns of the windows that the peer has registered by now, unless it is frozen."""
        peer_fence = post_fence(self, SKIFF_FENCE_PEER, SKIFF_AWAITED)
        size = self.table_bytes()
        while peer_fence is not None and not peer_fence.wait(ANNOUNCE_TIMEOUT):
            earlier, size = size, self.table_bytes()
            if size == earlier:
                break

    cdef object table_bytes(self):
        """A count that changes as the peer's windows arrive."""
        return self.stats()["kept"]

    cdef list known_names(self, Py_ssize_t limit):
        cdef skiff_remote_info info
        info.size = sizeof(info)
        names = []
        while len(names) < limit and found(skiff_remote_at(self.handle, len(names), &info)):
            names.append(from_engine(info.name))
        return names

    cdef str some_names(self):
        searched = self.known_names(MAX_SEARCHED_WINDOWS)
        names = [name for name in searched if name]
        listed = [repr(name if len(name) <= MAX_LISTED_LENGTH
                       else name[:MAX_LISTED_LENGTH] + "...") for name in names[:MAX_LISTED_NAMES]]
        if len(names) > MAX_LISTED_NAMES or len(searched) == MAX_SEARCHED_WINDOWS:
            listed.append("more (see window_names)")
        return ", ".join(listed) or "none"

    cdef object missing_window(self, object name, bint is_set, double timeout):
        names = self.some_names()
        problem = f"the peer has no window named {name + '/...' if is_set else name!r}"
        if timeout > 0:
            return _errors.WindowTimeoutError(f"{problem} after {timeout:g} s; it has {names}")
        remedy = "Pass a timeout to wait for it"
        if not is_set and find_set(self, name, 0) is not None:
            remedy = f"That is a window set, so call windows({name!r})"
        if self.workspace is not None:
            remedy += ", and at a daemon connect with the workspace of the client that made it"
        return _errors.MissingWindowError(f"{problem}; it has {names}. {remedy}")

    def zeros(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        """Has the peer allocate a zeroed window, and returns its `RemoteWindow`.

        The peer must be a daemon, or a listener with `allow_allocation=True`.

        Args:
            shape: An integer or a tuple of them, as for `numpy.zeros`.
            dtype: A NumPy or PyTorch dtype, or its name.
            device: One of the peer's devices, such as "cpu" or "cuda:0".
            name: With a name, the window outlasts this endpoint, and other peers can open it.
                Without one it lasts until it is freed, nothing refers to it, or the endpoint ends.
            timeout: The seconds to wait, or None to wait while the peer lives.

        Raises:
            PermissionError: The peer allows no allocation.
            MemoryError: The peer's memory or quota has run out.
            ValueError: The name is taken, or the peer has no such device.
        """
        return run_now(_allocate(self, shape, dtype, device, name, parse_timeout(timeout), True))

    async def zeros_async(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        """The awaitable form of `zeros`."""
        return await _allocate(self, shape, dtype, device, name, parse_timeout(timeout), False)

    def empty(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        """Allocates a window as `zeros` does, with no promise about its contents."""
        return self.zeros(shape, dtype, device=device, name=name, timeout=timeout)

    async def empty_async(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        """The awaitable form of `empty`."""
        return await self.zeros_async(shape, dtype, device=device, name=name, timeout=timeout)

    def chain(self):
        """Returns an empty `Chain`, whose steps the peer runs as one request."""
        return new_chain(self)

    def batch(self):
        """Returns an empty `Batch`, whose transfers run as one operation, in no order."""
        return new_batch(self)

    def send(self, data, timeout=None):
        """Sends one message, which arrives whole or not at all.

        Args:
            data: A C-contiguous array or buffer in host memory.
            timeout: The seconds to wait, or None to wait while the peer lives.
        """
        cdef double seconds = parse_timeout(timeout)
        finish(start_send(self, data, SKIFF_AWAITED), seconds, "the peer to take a message")

    async def send_async(self, data, timeout=None):
        """The awaitable form of `send`."""
        cdef double seconds = parse_timeout(timeout)
        await _finish(self, start_send(self, data, 0), seconds, "the peer to take a message")

    def post_send(self, data):
        """Starts a `send`, and returns its `Request`. Leave `data` unchanged until it is done."""
        return new_request(self, start_send(self, data, 0), None)

    def recv(self, timeout=None):
        """Returns the next whole message, as `bytes`.

        Args:
            timeout: The seconds to wait, or None to wait while the peer lives.

        Raises:
            TimeoutError: None came in time. No message is lost by that.
            ConnectionError: The connection has ended, and no message is left.
        """
        return receive_now(self, parse_timeout(timeout))

    async def recv_async(self, timeout=None):
        """The awaitable form of `recv`."""
        return await _receive(self, parse_timeout(timeout))

    def fence(self, timeout=None):
        """Waits until everything that was posted or enqueued has landed.

        It then raises the first error among the enqueued calls, and the posted transfers whose
        `Request` was dropped.

        Args:
            timeout: The seconds to wait, or None to wait while the peer lives.
        """
        cdef double seconds = parse_timeout(timeout)
        try:
            finish(post_fence(self, SKIFF_FENCE, SKIFF_AWAITED), seconds, "posted transfers")
        except ConnectionError:
            raise_detached_error(self)
            raise
        raise_detached_error(self)

    async def fence_async(self, timeout=None):
        """The awaitable form of `fence`."""
        cdef double seconds = parse_timeout(timeout)
        try:
            await _finish(self, post_fence(self, SKIFF_FENCE, 0), seconds, "posted transfers")
        except ConnectionError:
            raise_detached_error(self)
            raise
        raise_detached_error(self)

    def stats(self):
        """Returns counts of this endpoint's operations, bytes and paths, by name."""
        cdef skiff_counters counters
        counters.size = sizeof(counters)
        check(skiff_stats(self.handle, &counters))
        return counts_of(counters)

    def fileno(self):
        """Returns a descriptor for `select` and its kin. Do not read it.

        It is readable while a message waits or the connection has ended.
        """
        return check(skiff_descriptor(self.handle))

    def close(self, timeout=None):
        """Waits for what was posted or sent, disconnects, and closes the endpoint's windows.

        It disconnects even if the wait fails. Like `fence`, it raises the error of a dropped
        `Request`.

        Args:
            timeout: The seconds to wait, or None to wait while the peer lives.

        Raises:
            TimeoutError: Something has not landed, or the peer may still read or write a window.
                The endpoint is closed all the same; close it again to wait more.
        """
        close_now(self, parse_timeout(timeout))

    async def close_async(self, timeout=None):
        """The awaitable form of `close`."""
        await _close(self, parse_timeout(timeout))

    cdef int disconnect(self) except -1:
        with nogil:
            skiff_shutdown(self.handle, 0)
        return mark_disconnected(self)


async def _look_up(Endpoint endpoint, name, bint is_set, double timeout):
    found = await _wait_until(endpoint, lambda: _found(endpoint, name, is_set), timeout)
    if not found:
        peer_fence = post_fence(endpoint, SKIFF_FENCE_PEER, 0) if timeout == 0 else None
        size = endpoint.table_bytes()
        while peer_fence is not None and not await _wait(endpoint, peer_fence, ANNOUNCE_TIMEOUT):
            earlier, size = size, endpoint.table_bytes()
            if size == earlier:
                break
        found = _found(endpoint, name, is_set)
    if not found:
        raise endpoint.missing_window(name, is_set, timeout)
    return found[0]


cdef list _found(Endpoint endpoint, object name, bint is_set):
    """In a list, since a window has no truth value of its own."""
    found = endpoint.find(name, is_set, 0)
    return [] if found is None else [found]


cdef int mark_disconnected(Endpoint endpoint) except -1:
    endpoint.detached_error = None
    unlink_detached(take_detached(endpoint))
    endpoint.saved_messages.clear()
    endpoint.triggered_chains.clear()
    return mark_closed(endpoint)
