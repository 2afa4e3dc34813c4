# Detached requests: unfinished transfers whose Request was dropped. The endpoint keeps them, oldest
# first, so that their buffers stay alive and a fence can raise their errors.

cdef str DETACHED_NOTE = "It came from a posted transfer whose request was dropped."


cdef inline int record_failure(Endpoint endpoint, Pending detached) except -1:
    cdef int code = skiff_request_wait(detached.handle, 0)
    if code < 0 and code != -EBADF and endpoint.reports_loss:
        endpoint.reports_loss = False
        skiff_report_loss(endpoint.handle, skiff_last_error())
    elif (code < 0 and endpoint.detached_error is None
          and not (exiting_thread and endpoint.is_closed)):
        endpoint.detached_error = _errors.exception_for(-code, engine_message())
        endpoint.detached_error.add_note(DETACHED_NOTE)


cdef inline void add_detached(Endpoint endpoint, Pending detached) noexcept:
    if endpoint.first_detached is None:
        endpoint.first_detached = detached
    else:
        endpoint.last_detached.next_detached = detached
    endpoint.last_detached = detached


cdef int reap_detached(Endpoint endpoint) except -1:
    # Freeing one may run any code, so the list is whole each time that `detached` changes.
    cdef Pending detached
    while endpoint.first_detached is not None and endpoint.first_detached.has_ended():
        detached = endpoint.first_detached
        endpoint.first_detached, detached.next_detached = detached.next_detached, None
        if endpoint.first_detached is None:
            endpoint.last_detached = None
        record_failure(endpoint, detached)
        detached = None


cdef Pending take_detached(Endpoint endpoint):
    """Empties the list, and returns its head."""
    cdef Pending first = endpoint.first_detached
    endpoint.first_detached = endpoint.last_detached = None
    return first


cdef void unlink_detached(Pending following) noexcept:
    """One by one: a coalesced write may hold any of them, and recursion may overflow the stack."""
    cdef Pending detached
    while following is not None:
        detached = following
        following, detached.next_detached = detached.next_detached, None


cdef object take_detached_error(Endpoint endpoint):
    """Returns, once, the first failure among the dropped requests that have ended."""
    cdef Pending detached
    cdef Pending following = take_detached(endpoint)
    while following is not None:
        detached = following
        following, detached.next_detached = detached.next_detached, None
        if detached.has_ended():
            record_failure(endpoint, detached)
        else:
            add_detached(endpoint, detached)
    release_finished(endpoint)
    error, endpoint.detached_error = endpoint.detached_error, None
    return error


cdef int raise_detached_error(Endpoint endpoint) except -1:
    error = take_detached_error(endpoint)
    if error is not None:
        raise unless_exiting(error)
