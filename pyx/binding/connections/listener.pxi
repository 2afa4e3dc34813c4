# The side that peers connect to.

cdef struct Arrival:
    skiff_listener* listener
    skiff_endpoint** endpoint


cdef int wait_for_client(void* subject, double timeout) noexcept nogil:
    cdef Arrival* arrival = <Arrival*>subject
    return skiff_accept(arrival.listener, timeout, arrival.endpoint)


cdef dict listener_counts(skiff_listener* listener):
    cdef skiff_counters sums
    cdef skiff_listener_counters counters
    cdef int code
    sums.size, counters.size = sizeof(sums), sizeof(counters)
    with nogil:
        code = skiff_listener_stats(listener, &sums, &counters)
    check(code)
    cdef dict counts = counters
    del counts["size"]
    return counts_of(sums) | counts


@cython.final
@cython.no_gc_clear
cdef class Listener(Owner):
    """A port that peers connect to. Its windows serve every peer, accepted or not."""
    cdef skiff_listener* handle
    cdef readonly str address

    def __dealloc__(self):
        if self.handle != NULL:
            with nogil:
                skiff_listener_close(self.handle)

    def __repr__(self):
        return f"<skiff.Listener on {self.address}{' closed' if self.is_closed else ''}>"

    cdef Endpoint next_client(self, double timeout):
        cdef Endpoint endpoint = Endpoint.__new__(Endpoint)
        cdef Arrival arrival = Arrival(self.handle, &endpoint.handle)
        if not wait_until(wait_for_client, &arrival, timeout):
            return None
        endpoint.accepted_by = weakref.ref(self)
        mark_open(endpoint)
        return endpoint

    def accept(self, timeout=None):
        """The next peer, for messages or for windows of its own."""
        endpoint = self.next_client(parse_timeout(timeout))
        if endpoint is None:
            raise timed_out(f"a client at {self.address}")
        return endpoint

    async def accept_async(self, timeout=None):
        endpoint = await _wait_until(self, lambda: self.next_client(0), parse_timeout(timeout))
        if endpoint is None:
            raise timed_out(f"a client at {self.address}")
        return endpoint

    def stats(self):
        """The sums of `Endpoint.stats` over all peers, past and present, and its own counts."""
        return listener_counts(self.handle)

    def close(self, timeout=None):
        """Stops listening, and closes its windows and the peers that were never accepted.

        After a TimeoutError a peer may still read or write a window. Close again to wait more.
        """
        close_now(self, parse_timeout(timeout))

    async def close_async(self, timeout=None):
        await _close(self, parse_timeout(timeout))


def listen(address="127.0.0.1:0", **settings):
    """Listens at "host:port" or "unix:/path"; port 0 picks a free one. Settings are keywords."""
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
