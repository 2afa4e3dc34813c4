# Transfers under way, and the Request that stands for a posted one.

cdef double FUSED_STALL_TIMEOUT = 0.5  # seconds without progress after which an interruption wins
cdef str PARTIAL = "the fused write had started, so it may be partial"


cdef int wait_for_request(void* request, double timeout) noexcept nogil:
    cdef int code = skiff_request_wait(<skiff_request*>request, timeout)
    return 0 if code == -EMSGSIZE else code  # a receive compares the lengths itself


cdef int wait_for_any_outcome(void* request, double timeout) noexcept nogil:
    cdef int code = skiff_request_wait(<skiff_request*>request, timeout)
    return 0 if skiff_request_done(<skiff_request*>request) else code


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(16)
cdef class Pending:
    """One of the engine's requests, and the buffer that it uses."""
    cdef skiff_request* handle
    cdef object buffer
    cdef Pending next_detached

    def __dealloc__(self):
        if unlikely(self.next_detached is not None):
            unlink_detached(self.next_detached)
        if self.handle == NULL:
            return
        if unlikely(not self.has_ended()):
            self.cancel()  # before the buffer goes; a device may take a while to stop
        skiff_request_free(self.handle)

    cdef inline bint has_ended(self) noexcept:
        return skiff_request_done(self.handle)

    cdef bint wait(self, double timeout) except -1:
        """False at the timeout, with the transfer still under way."""
        if self.has_ended():
            return succeeded(wait_for_request(self.handle, 0))
        return wait_until(wait_for_request, self.handle, timeout)

    cdef int cancel(self) noexcept:
        with nogil:
            return skiff_request_cancel(self.handle)

    cdef uint64_t fused_progress(self) noexcept:
        with nogil:
            return skiff_request_fused_progress(self.handle)

    cdef int interrupt(self, object error, bint has_started) except -1:
        """Cancels because of `error`, and notes there what that may have left half done."""
        has_started = has_started or self.fused_progress() != 0
        if self.cancel() < 0 and has_started:
            error.add_note(f"Skiff: {PARTIAL}.")

    cdef int cancel_at_timeout(self, str what) except -1:
        """Cancels after a timeout, and raises unless the transfer got there first."""
        cdef bint has_started = self.fused_progress() != 0
        cdef int code = self.cancel()
        if code == -ECANCELED or code == -ECONNABORTED:
            cause = skiff_request_cancel_cause(self.handle)
            if cause != NULL:
                raise TimeoutError(f"timed out waiting for {what}; {cause.decode()}")
            raise TimeoutError(f"{timed_out(what)}; {PARTIAL}") if has_started else timed_out(what)
        return 0 if code == -EMSGSIZE else check(code)


cdef int drain_fused_write(Pending pending, object error) except -1:
    """A fused write cannot be undone or repeated, so one that has started goes on while the peer
    keeps up. A second interruption ends it at once."""
    cdef uint64_t seen = 0
    cdef uint64_t progress = pending.fused_progress()
    try:
        while progress != seen and progress:
            seen = progress
            wait_until(wait_for_any_outcome, pending.handle, FUSED_STALL_TIMEOUT)
            progress = pending.fused_progress()
    except BaseException as second:
        pending.interrupt(second, seen != 0)
        raise
    return pending.interrupt(error, seen != 0)


cdef inline int finish(Pending pending, double timeout, str what) except -1:
    """Waits for a transfer. However this ends, the engine has let go of the buffer."""
    if pending is None:
        return 0
    try:
        if likely(pending.wait(timeout)):
            return 0
    except BaseException as error:
        drain_fused_write(pending, error)
        raise
    return pending.cancel_at_timeout(what)


async def _wait(Endpoint endpoint, Pending pending, double timeout):
    if timeout == 0:
        return pending.wait(0)
    if not await _wait_until(endpoint, lambda: pending.has_ended(), timeout, pending):
        return False
    return pending.wait(0)


async def _drain_fused_write(Endpoint endpoint, Pending pending, object error):
    cdef uint64_t seen = 0
    cdef uint64_t progress = pending.fused_progress()
    try:
        while progress != seen and progress and not isinstance(error, GeneratorExit):
            seen = progress
            await _wait_until(endpoint, lambda: pending.has_ended(), FUSED_STALL_TIMEOUT, pending)
            progress = pending.fused_progress()
    except BaseException as second:
        pending.interrupt(second, seen != 0)
        raise
    pending.interrupt(error, seen != 0)


async def _finish(Endpoint endpoint, Pending pending, double timeout, str what):
    if pending is None:
        return
    skiff_request_mark_awaited(pending.handle)
    try:
        if await _wait(endpoint, pending, timeout):
            return
    except BaseException as error:
        await _drain_fused_write(endpoint, pending, error)
        raise
    pending.cancel_at_timeout(what)


cdef inline void begin_transfer(skiff_transfer* transfer, uint32_t kind,
                                uint32_t flags) noexcept:
    # Field by field: for a struct of this size, memset is a slow string instruction.
    transfer.size = sizeof(skiff_transfer)
    transfer.kind = kind
    transfer.flags = flags | SKIFF_UNBOUNDED
    transfer.op = SKIFF_COPY
    transfer.type = SKIFF_BYTES
    transfer.window = transfer.offset = transfer.length = 0
    transfer.local = transfer.cookie = NULL
    transfer.local_layout = transfer.remote_layout = NULL
    transfer.operand.u64 = transfer.expected.u64 = transfer.local_type = transfer.tag = 0
    transfer.batch = NULL
    transfer.place, transfer.call, transfer.chain, transfer.allocation = NULL, NULL, NULL, NULL


cdef inline Pending post(Endpoint endpoint, const skiff_transfer* transfer, object buffer,
                         bint may_be_slow=False):
    """Starts a transfer. None means that it has already succeeded.

    The GIL is kept unless a device's driver may be called: taking it back can cost far more than
    a small transfer does.
    """
    cdef int code
    cdef skiff_request* handle = NULL
    cdef Pending pending
    if endpoint.first_detached is not None and endpoint.first_detached.has_ended():
        reap_detached(endpoint)
    if unlikely(may_be_slow):
        with nogil:
            code = skiff_post(endpoint.handle, transfer, &handle)
    else:
        code = skiff_post(endpoint.handle, transfer, &handle)
    check(code)
    if handle == NULL:
        return None
    try:
        pending = Pending.__new__(Pending)
    except MemoryError:
        skiff_request_free(handle)
        raise
    pending.handle = handle
    pending.buffer = buffer
    return pending


cdef Pending post_fence(Endpoint endpoint, uint32_t kind, uint32_t flags):
    cdef skiff_transfer transfer
    begin_transfer(&transfer, kind, flags)
    return post(endpoint, &transfer, None)


@cython.final
@cython.no_gc_clear
@cython.freelist(16)  # which a subclass of Handle cannot have
cdef class Request:
    """A posted transfer, as from `RemoteWindow.post_write`.

    Wait for it, await it, or drop it. A dropped transfer goes on, and the endpoint's next `fence`
    or `close` raises its error. Leave its array alone until it is done.
    """
    cdef object __weakref__
    cdef Endpoint endpoint
    cdef Pending pending  # None once it is known to have succeeded
    cdef object result
    cdef bint is_reported
    cdef bint is_coalesced  # `pending` is a detached request's, and stands for other writes too
    cdef bint is_cancelled  # only when coalesced

    def __init__(self, *args, **kwargs):
        raise direct_construction_error(self)

    def __dealloc__(self):
        if self.pending is None or self.is_reported or self.is_coalesced:
            return
        if self.pending.has_ended():
            record_failure(self.endpoint, self.pending)
        else:
            add_detached(self.endpoint, self.pending)

    @classmethod
    def __class_getitem__(cls, result_type):
        return types.GenericAlias(cls, result_type)

    def __repr__(self):
        return f"<skiff.Request {'done' if self.done() else 'pending'}>"

    def done(self):
        """Returns whether it has succeeded or failed. From then on its array is yours again."""
        if self.pending is None:
            return True
        if not self.pending.has_ended():
            return False
        if skiff_request_has_failed(self.pending.handle):
            self.pending.buffer = None
        else:
            self.pending = None
        return True

    def wait(self, timeout=None):
        """Waits for the transfer to end, and returns its result or raises its error.

        Args:
            timeout: The seconds to wait, or None to wait while the peer lives.

        Returns:
            The array for a read, the list of the reads' results for a chain or a batch, and
            otherwise None.

        Raises:
            TimeoutError: The timeout ran out. The transfer goes on.
        """
        cdef double seconds = parse_timeout(timeout)
        cdef Pending pending = self.pending
        cdef bint has_succeeded = True
        try:
            if pending is not None:
                has_succeeded = (self.wait_coalesced(pending, seconds) if self.is_coalesced
                                 else pending.wait(seconds))
        except Exception:
            self.is_reported = self.done()
            raise
        return self.outcome(has_succeeded)

    async def wait_async(self, timeout=None):
        """The awaitable form of `wait`. `await request` does the same without a timeout."""
        cdef double seconds = parse_timeout(timeout)
        cdef bint has_succeeded = True
        try:
            if self.is_coalesced and seconds > 0:
                await _wait_until(self.endpoint, self.done, seconds)
                seconds = 0
            if self.pending is not None:
                has_succeeded = await _wait(self.endpoint, self.pending, seconds)
        except Exception:
            self.is_reported = self.done()
            raise
        return self.outcome(has_succeeded)

    def __await__(self):
        return self.wait_async().__await__()

    def cancel(self):
        """Ends the transfer as a timeout ends a blocking call. On return its array is yours again.

        It may still take effect, in whole or in part. Cancelling a large transfer that has started
        may close the endpoint.
        """
        if self.pending is None:
            return
        if not self.is_coalesced:
            self.pending.cancel()
            self.is_reported = self.done()  # which lets go of the buffer
        elif not self.pending.has_ended():
            self.pending, self.is_cancelled = None, True
            wake_tasks(self.endpoint)

    cdef bint wait_coalesced(self, Pending pending, double timeout) except -1:
        """In slices, since the engine does not hear of another thread's cancel."""
        cdef double deadline = deadline_after(timeout)
        while not pending.wait(min(time_left(deadline), WAIT_SLICE)):
            if self.is_cancelled or time_left(deadline) == 0:
                return False
        return True

    cdef object outcome(self, bint has_succeeded):
        if self.is_cancelled:
            raise _errors.exception_for(ECANCELED, "the transfer was cancelled")
        if not has_succeeded:
            raise timed_out("a posted transfer, which goes on")
        self.pending = None
        return result_of(self.result)


cdef inline Request new_request(Endpoint endpoint, Pending pending, object result):
    cdef Request request = Request.__new__(Request)
    request.endpoint = endpoint
    request.pending = pending
    request.result = result
    return request
