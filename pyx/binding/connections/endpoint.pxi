# One side of a connection.

cdef double ASKING_TIME = 1  # seconds to hear from the peer of the next window that is on its way

cdef enum:
    LISTED_NAMES = 8  # in an error's text
    LISTED_LETTERS = 40
    SEARCHED_WINDOWS = 256  # for those names


cdef dict counts_of(skiff_counters counters):
    cdef dict counts = counters
    del counts["size"]
    return counts


@cython.final
@cython.no_gc_clear
cdef class Endpoint(Owner):
    """A connection to one peer, from `skiff.connect` or `Listener.accept`."""
    cdef skiff_endpoint* handle
    cdef Pending first_orphan
    cdef Pending last_orphan
    cdef object orphan_error
    cdef bint reports_loss  # exit has closed it, and has reported none yet
    cdef list kept_messages
    cdef uint64_t longest_message  # or 0
    cdef set left_chains  # kept here, since collecting one would recall it
    cdef object accepted_by  # a weak reference to its Listener, or None
    cdef object lender  # the group that owns the handle, or None
    cdef tuple route  # by which a reference connects again, or None

    def __cinit__(self):
        self.kept_messages = []
        self.left_chains = set()

    def __dealloc__(self):
        if self.handle != NULL and self.lender is None:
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
        """The name of the transport in use."""
        return from_engine(self.describe().transport)

    @property
    def refused(self):
        """Each transport that was passed over, and why."""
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
        """The peer's window of that name. With a `timeout`, waits for it to be registered."""
        cdef double seconds = parse_timeout(timeout)
        window = self.find(name, seconds)
        if window is None and seconds == 0:
            self.hear_from_peer()
            window = self.find(name, 0)
        if window is None:
            raise self.missing_window(name, seconds)
        return window

    async def window_async(self, name, timeout=0):
        cdef double seconds = parse_timeout(timeout)
        if not await _wait_until(self, lambda: self.find(name, 0) is not None, seconds):
            question = post_fence(self, SKIFF_FENCE_PEER, 0) if seconds == 0 else None
            kept = self.kept()
            while question is not None and not await _wait(self, question, ASKING_TIME):
                earlier, kept = kept, self.kept()
                if kept == earlier:
                    break
        window = self.find(name, 0)
        if window is None:
            raise self.missing_window(name, seconds)
        return window

    def window_names(self):
        """The names of the peer's windows."""
        self.hear_from_peer()
        return [name for name in self.known_names(sys.maxsize) if name]

    cdef RemoteWindow find(self, object name, double timeout):
        cdef bytes text = window_name(name)
        cdef Search search
        search.endpoint, search.name = self.handle, text
        if wait_until(wait_for_window, &search, timeout):
            return new_remote_window(self, &search.info)
        return None

    cdef int hear_from_peer(self) except -1:
        """Takes in the windows that the peer has registered by now, unless it is frozen."""
        question = post_fence(self, SKIFF_FENCE_PEER, SKIFF_AWAITED)
        kept = self.kept()
        while question is not None and not question.wait(ASKING_TIME):
            earlier, kept = kept, self.kept()
            if kept == earlier:
                break
        return 0

    cdef object kept(self):
        """It changes as the peer's windows arrive."""
        cdef skiff_counters counters
        counters.size = sizeof(counters)
        check(skiff_stats(self.handle, &counters))
        return counters.kept

    cdef list known_names(self, Py_ssize_t most):
        cdef skiff_remote_info info
        info.size = sizeof(info)
        names = []
        while len(names) < most and found(skiff_remote_at(self.handle, len(names), &info)):
            names.append(from_engine(info.name))
        return names

    cdef str some_names(self):
        searched = self.known_names(SEARCHED_WINDOWS)
        names = [name for name in searched if name]
        listed = [repr(name if len(name) <= LISTED_LETTERS else name[:LISTED_LETTERS] + "...")
                  for name in names[:LISTED_NAMES]]
        if len(names) > LISTED_NAMES or len(searched) == SEARCHED_WINDOWS:
            listed.append("more (see window_names)")
        return ", ".join(listed) or "none"

    cdef object missing_window(self, object name, double timeout):
        names = self.some_names()
        problem = f"the peer has no window named {name!r}"
        if timeout > 0:
            return _errors.WindowTimeoutError(f"{problem} after {timeout:g} s; it has {names}")
        remedy = "Pass a timeout to wait for it"
        if self.workspace is not None:
            remedy += ", and at a daemon connect with the workspace of the client that made it"
        return _errors.MissingWindowError(f"{problem}; it has {names}. {remedy}")

    def zeros(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        """A new zeroed window in the peer's memory. Without a name it ends with this endpoint."""
        return allocate_now(self, shape, dtype, device, name, parse_timeout(timeout))

    async def zeros_async(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        return await _allocate(self, shape, dtype, device, name, parse_timeout(timeout))

    def empty(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        """Like `zeros`, with no promise about the contents."""
        return self.zeros(shape, dtype, device=device, name=name, timeout=timeout)

    async def empty_async(self, shape, dtype="float64", *, device="cpu", name=None, timeout=None):
        return await self.zeros_async(shape, dtype, device=device, name=name, timeout=timeout)

    def chain(self):
        """An empty list of steps, for the peer to run as one request."""
        return new_chain(self)

    def send(self, data, timeout=None):
        """Sends the bytes of a contiguous array or buffer as one message."""
        cdef double seconds = parse_timeout(timeout)
        finish(start_send(self, data, SKIFF_AWAITED), seconds, "the peer to take a message")

    async def send_async(self, data, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        await _finish(self, start_send(self, data, 0), seconds, "the peer to take a message")

    def post_send(self, data):
        """Starts a `send`. Leave `data` unchanged until the request is done."""
        return new_request(self, start_send(self, data, 0), None)

    def recv(self, timeout=None):
        """The next whole message."""
        return receive_now(self, parse_timeout(timeout))

    async def recv_async(self, timeout=None):
        return await _receive(self, parse_timeout(timeout))

    def fence(self, timeout=None):
        """Waits until all that was posted has landed. Raises the error of a dropped request."""
        cdef double seconds = parse_timeout(timeout)
        try:
            finish(post_fence(self, SKIFF_FENCE, SKIFF_AWAITED), seconds, "posted transfers")
        except ConnectionError:
            raise_orphan_error(self)
            raise
        raise_orphan_error(self)

    async def fence_async(self, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        try:
            await _finish(self, post_fence(self, SKIFF_FENCE, 0), seconds, "posted transfers")
        except ConnectionError:
            raise_orphan_error(self)
            raise
        raise_orphan_error(self)

    def stats(self):
        """Counts of this endpoint's operations, bytes and paths."""
        cdef skiff_counters counters
        counters.size = sizeof(counters)
        check(skiff_stats(self.handle, &counters))
        return counts_of(counters)

    def fileno(self):
        """A descriptor that is readable while a message waits or the connection has ended."""
        return check(skiff_descriptor(self.handle))

    def close(self, timeout=None):
        """Waits for what was posted or sent, disconnects even if that fails, and closes the
        endpoint's windows.

        After a TimeoutError the peer may still read or write those. Close again to wait more.
        """
        close_now(self, parse_timeout(timeout))

    async def close_async(self, timeout=None):
        await _close(self, parse_timeout(timeout))

    cdef int disconnect(self) except -1:
        with nogil:
            skiff_shutdown(self.handle, 0)
        return mark_disconnected(self)


cdef int mark_disconnected(Endpoint endpoint) except -1:
    endpoint.orphan_error = None
    unlink_orphans(take_orphans(endpoint))
    endpoint.kept_messages.clear()
    endpoint.left_chains.clear()
    return mark_closed(endpoint)
