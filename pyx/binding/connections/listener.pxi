# Listens for peers, and accepts them.

cdef struct AcceptArguments:
    skiff_listener* listener
    skiff_endpoint** endpoint


cdef int wait_for_client(void* subject, double timeout) noexcept nogil:
    cdef AcceptArguments* arguments = <AcceptArguments*>subject
    return skiff_accept(arguments.listener, timeout, arguments.endpoint)


cdef dict listener_counts(skiff_listener* listener):
    cdef skiff_counters sums
    cdef skiff_listener_counters counters
    cdef int code
    sums.size, counters.size = sizeof(sums), sizeof(counters)
    with nogil:
        code = skiff_listener_stats(listener, &sums, &counters)
    check(code)
    return counts_of(sums) | counts_of(counters)


@cython.final
@cython.no_gc_clear
cdef class Listener(WindowOwner):
    """A port or a socket file that peers connect to, from `listen`.

    Its windows serve every peer, accepted or not. It is a context manager, for `async with` too.
    """
    cdef skiff_listener* handle
    cdef readonly str address
    """What a peer passes to `connect`."""

    def __dealloc__(self):
        if self.handle != NULL:
            with nogil:
                skiff_listener_close(self.handle)

    def __repr__(self):
        return f"<skiff.Listener on {self.address}{' closed' if self.is_closed else ''}>"

    cdef Endpoint next_client(self, double timeout):
        cdef Endpoint endpoint = Endpoint.__new__(Endpoint)
        cdef AcceptArguments arguments = AcceptArguments(self.handle, &endpoint.handle)
        if not wait_until(wait_for_client, &arguments, timeout):
            return None
        endpoint.accepted_by = weakref.ref(self)
        mark_open(endpoint)
        return endpoint

    def accept(self, timeout=None):
        """Returns the `Endpoint` of the next peer, for messages or for windows of that peer alone.

        Args:
            timeout: The seconds to wait, or None for no limit.

        Raises:
            TimeoutError: No peer came in time.
        """
        endpoint = self.next_client(parse_timeout(timeout))
        if endpoint is None:
            raise timed_out(f"a client at {self.address}")
        return endpoint

    async def accept_async(self, timeout=None):
        """The awaitable form of `accept`."""
        endpoint = await _wait_until(self, lambda: self.next_client(0), parse_timeout(timeout))
        if endpoint is None:
            raise timed_out(f"a client at {self.address}")
        return endpoint

    def stats(self):
        """Returns the sums of `Endpoint.stats` over all peers, past and present.

        The listener's own counts are there too: `peers`, `total_peers`, `turned_away`, `windows`
        and `allocated`.
        """
        return listener_counts(self.handle)

    def close(self, timeout=None):
        """Stops listening, and closes its windows and the peers that were never accepted.

        Args:
            timeout: The seconds that peers get to let go of the windows, or None to wait while they
                live.

        Raises:
            TimeoutError: A peer may still read or write a window. It is closed all the same; close
                it again to wait more.
        """
        close_now(self, parse_timeout(timeout))

    async def close_async(self, timeout=None):
        """The awaitable form of `close`."""
        await _close(self, parse_timeout(timeout))


def listen(address="127.0.0.1:0", **settings):
    """Listens for peers, and returns the `Listener`.

    Args:
        address: "host:port", "[ipv6]:port" or "unix:/path". Port 0 picks a free one. The default
            admits only this machine, and "0.0.0.0:7000" admits others.
        **settings: Any of Skiff's settings, such as `allow_kernels=True`.

    Raises:
        OSError: The address is in use.
        ValueError: The address or a setting is bad.
    """
    cdef bytes text = to_engine(address, "the address")
    cdef const char* where = text
    cdef Settings chosen = Settings(settings)
    cdef Listener listener = Listener.__new__(Listener)
    cdef int code
    with nogil:
        code = skiff_listen(where, &chosen.options, &listener.handle)
    check(code)
    listener.address = from_engine(skiff_listener_address(listener.handle))
    mark_open(listener)
    return listener
