# What chains and batches share: they are built once, and run again and again.


@cython.internal
@cython.no_gc_clear
cdef class Prepared(Handle):
    """What a `Chain` and a `Batch` have in common."""
    cdef Endpoint endpoint
    cdef str kind
    cdef bint is_closed

    @property
    def closed(self):
        """Whether it, or its endpoint, has been closed."""
        return self.is_closed or self.endpoint.is_closed

    def run(self, timeout=None):
        """Runs it as one operation, and returns the list of the reads' results.

        A transfer that fails stops the rest, and its error is raised.

        Args:
            timeout: The seconds to wait, or None to wait while the peer lives. After it the peer
                may still apply every transfer.
        """
        cdef double seconds = parse_timeout(timeout)
        results = []
        finish(self.start_run(results, SKIFF_AWAITED), seconds, f"a {self.kind}")
        return result_of(results)

    async def run_async(self, timeout=None):
        """The awaitable form of `run`."""
        cdef double seconds = parse_timeout(timeout)
        results = []
        await _finish(self.endpoint, self.start_run(results, 0), seconds, f"a {self.kind}")
        return result_of(results)

    def post(self):
        """Starts a `run`, and returns its `Request`."""
        results = []
        return new_request(self.endpoint, self.start_run(results, 0), results)

    def __enter__(self):
        return self

    cdef Pending start_run(self, list results, uint32_t flags):
        """Appends what each read fills to `results`."""
        raise NotImplementedError

    cdef Pending post_run(self, const skiff_transfer* transfer, object in_use):
        cdef Pending pending = post(self.endpoint, transfer, in_use, True)
        if pending is not None and not transfer.flags & SKIFF_AWAITED:
            hold_until_ended(pending, Buffer.__new__(Buffer))
        return pending

    cdef RemoteWindow own(self, object window):
        if type(window) is not RemoteWindow:
            raise TypeError(
                f"a {self.kind} works on the peer's windows, not on {type(window).__name__}; "
                "pass a RemoteWindow"
            )
        if (<RemoteWindow>window).endpoint is not self.endpoint:
            remedy = "only the target of `forward` may" if self.kind == "chain" else "make another"
            raise ValueError(
                f"{(<RemoteWindow>window).label()} comes from another endpoint than the "
                f"{self.kind}; {remedy}"
            )
        return window

    cdef int require_open(self) except -1:
        if self.is_closed:
            raise _errors.ClosedError(EBADF, f"the {self.kind} is closed; make another")
