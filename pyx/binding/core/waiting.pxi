# Timeouts, and the loop behind every blocking wait. Inside the binding "no timeout" is INFINITY.

cdef double WAIT_SLICE = 0.2  # seconds between checks for Python's signal handlers

# One of the engine's waits: ETIMEDOUT and EINTR mean "not yet".
ctypedef int (*Attempt)(void* subject, double timeout) noexcept nogil


cdef inline double parse_timeout(object timeout) except -1:
    if likely(timeout is None):
        return INFINITY
    cdef double seconds
    try:
        seconds = timeout
    except TypeError:
        raise TypeError(f"timeout must be a number of seconds or None, not {timeout!r}") from None
    if not seconds >= 0:
        raise ValueError(f"timeout must be 0 or more seconds, or None to wait on; got {timeout}")
    return seconds


cdef inline double deadline_after(double timeout) noexcept nogil:
    return timeout if isinf(timeout) else now() + timeout


cdef inline double time_left(double deadline) noexcept nogil:
    return deadline if isinf(deadline) else max(deadline - now(), 0.0)


cdef inline bint succeeded(int code) except -1:
    """False when the wait should go on. A failure raises."""
    return code != -ETIMEDOUT and code != -EINTR and check(code) >= 0


cdef object timed_out(str what):
    return TimeoutError(f"timed out waiting for {what}; pass a longer timeout, or None")


cdef bint wait_until(Attempt attempt, void* subject, double timeout) except -1:
    """Waits without the GIL and obeys Ctrl-C. False at the timeout."""
    cdef double deadline = deadline_after(timeout)
    cdef int code
    while True:
        with nogil:
            code = attempt(subject, min(timeout, WAIT_SLICE))
        if likely(code == 0) or succeeded(code):
            return True
        PyErr_CheckSignals()
        drop_released()
        timeout = time_left(deadline)
        if timeout == 0:
            return False
