# Closes windows, listeners and endpoints a step at a time, so that Ctrl-C and event loops go on.

cdef double SHORT_CLOSE_TIMEOUT = 1  # seconds; see close_timeout_after. Exit uses it too
cdef double MIN_PAUSE = 0.001
cdef double MAX_PAUSE = 0.05


@cython.final
@cython.internal
cdef class Closer:
    """One attempt to close something."""
    cdef Handle subject
    cdef Closing state
    cdef int code
    cdef str reason

    def __cinit__(self, Handle subject not None, double timeout):
        self.subject, self.code = subject, CLOSING_PAUSED
        self.state.deadline = deadline_after(timeout)

    cdef bint step(self, double seconds, bint only_flush=False) except -1:
        """Works for at most `seconds`. Returns whether another step is needed."""
        cdef Handle subject = self.subject
        cdef bint is_window = isinstance(subject, Window)
        cdef bint is_listener = isinstance(subject, Listener)
        self.state.pause = deadline_after(seconds)
        with nogil:
            if is_window:
                self.code = skiff_window_close_step((<Window>subject).handle, &self.state)
            elif is_listener:
                self.code = skiff_listener_close_step((<Listener>subject).handle, &self.state)
            elif only_flush:
                self.code = skiff_flush_step((<Endpoint>subject).handle, &self.state)
            else:
                self.code = skiff_close_step((<Endpoint>subject).handle, &self.state)
        if self.code < 0:
            self.reason = engine_message()
        return self.code > 0

    cdef object end(self):
        """Gives up if need be. Returns what to raise, or None."""
        self.state.deadline = 0
        while self.code > 0:
            self.step(INFINITY)
        error = _errors.exception_for(-self.code, self.reason) if self.code < 0 else None
        if isinstance(self.subject, Window):
            mark_window_closed(self.subject)
        elif isinstance(self.subject, Listener):
            mark_closed(self.subject)
        else:
            # A dropped request has failed if it was cut off, and a timeout is then the cause.
            failure = take_detached_error(self.subject) if self.state.was_open else None
            mark_disconnected(self.subject)
            if failure is not None and self.code != -ETIMEDOUT:
                return failure
            if failure is not None and not isinstance(failure, _errors.ClosedError):
                error.add_note(f"A posted transfer failed too: {failure}")
        return error


cdef object end_all(list closers):
    """Returns the first error, or None."""
    first = None
    for closer in closers:
        error = (<Closer>closer).end()
        first = error if first is None else first
    return first


cdef int close_all(list closers) except -1:
    cdef Closer closer
    try:
        for closer in closers:
            while closer.step(WAIT_SLICE):
                PyErr_CheckSignals()
                drop_released()
    finally:
        error = end_all(closers)
    if error is not None:
        raise unless_exiting(error)


async def _close_all(list closers):
    """It polls: an endpoint that has ended wakes no loop, and at exit there may be no thread."""
    cdef Closer closer
    cdef double began = now()
    try:
        for closer in closers:
            while closer.step(0):
                await load_asyncio().sleep(min(max((now() - began) / 8, MIN_PAUSE), MAX_PAUSE))
    finally:
        error = end_all(closers)
    if error is not None:
        raise unless_exiting(error)


cdef int close_now(Handle subject, double timeout) except -1:
    return close_all([Closer(subject, timeout)])


cdef object _close(Handle subject, double timeout):
    return _close_all([Closer(subject, timeout)])


cdef object close_timeout_after(object error):
    """A `with` block that ends by a timeout, Ctrl-C or a cancellation waits only briefly."""
    was_interrupted = isinstance(error, TimeoutError) or not isinstance(error, Exception | None)
    return SHORT_CLOSE_TIMEOUT if was_interrupted and not isinstance(error, SystemExit) else None


cdef int note_failed_close(object error, object failure, str what="endpoint") except -1:
    error.add_note(f"Closing the {what} then failed too: {failure}")


cdef int exit_block(object subject, object error) except -1:
    try:
        subject.close(close_timeout_after(error))
    except Exception as failure:
        if error is None:
            raise
        note_failed_close(error, failure, type(subject).__name__.lower())


cdef int step_all(list closers, bint only_flush) except -1:
    """Takes the closers in turn, so that several frozen peers take no longer than one."""
    cdef Closer closer
    cdef double seconds = 0
    while closers:
        closers = [closer for closer in closers if closer.step(seconds, only_flush)]
        seconds = WAIT_SLICE / max(len(closers), 1)
        if closers:
            PyErr_CheckSignals()


cdef int report_loss(Closer closer) except -1:
    cdef Endpoint endpoint = closer.subject
    closer.state.deadline = 0
    while closer.step(INFINITY, True):
        pass
    failure = take_detached_error(endpoint) if closer.state.was_open else None
    if failure is not None or closer.code < 0:
        reason = closer.reason if failure is None else str(failure)
        text = reason.encode(errors="backslashreplace")
        skiff_report_loss(endpoint.handle, text)
    elif exiting_thread:  # a Request that is still held may have failed earlier
        endpoint.reports_loss = closer.state.was_open


cdef list implicit_closers(list owners):
    cdef Closer closer
    closers = [Closer(owner, INFINITY) for owner in owners if not (<WindowOwner>owner).is_closed]
    for closer in closers:
        closer.state.implicit = True
    return closers


cdef int flush_all(list closers) except -1:
    cdef Closer closer
    senders = [closer for closer in closers if isinstance(closer.subject, Endpoint)]
    try:
        step_all(senders, True)
    finally:
        for closer in senders:
            report_loss(closer)


cdef int close_implicitly(list owners) except -1:
    """At exit or by garbage collection. Nobody can catch an error, so a loss goes to stderr. Held
    memory is no error: nobody will reuse an array that Skiff keeps alive."""
    cdef Closer closer
    cdef double deadline
    closers = implicit_closers(owners)
    try:
        flush_all(closers)  # before any disconnects, since the peer may be another of these
        deadline = deadline_after(SHORT_CLOSE_TIMEOUT)
        for closer in closers:
            closer.state.deadline = deadline
        step_all(closers, False)
    finally:
        for closer in closers:
            closer.code = CLOSING_PAUSED  # it may only have flushed
            closer.end()
