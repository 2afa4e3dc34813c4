# Unfinished transfers whose Request was dropped. The endpoint keeps them, oldest first, so that
# their buffers stay alive and a fence can raise their errors.

cdef inline int note_outcome(Endpoint endpoint, Pending orphan) except -1:
    cdef int code = skiff_request_wait(orphan.handle, 0)
    if code < 0 and code != -EBADF and endpoint.reports_loss:
        endpoint.reports_loss = False
        skiff_report_loss(endpoint.handle, skiff_last_error())
    elif code < 0 and endpoint.orphan_error is None and not (exiting_thread and endpoint.is_closed):
        endpoint.orphan_error = _errors.exception_for(-code, engine_message())
        endpoint.orphan_error.add_note("It came from a posted transfer whose request was dropped.")
    return 0


cdef inline void adopt_orphan(Endpoint endpoint, Pending orphan) noexcept:
    if endpoint.first_orphan is None:
        endpoint.first_orphan = orphan
    else:
        endpoint.last_orphan.next_orphan = orphan
    endpoint.last_orphan = orphan


cdef int reap_oldest_orphans(Endpoint endpoint) except -1:
    # Freeing one may run any code, so the list is whole each time that `orphan` changes.
    cdef Pending orphan
    while endpoint.first_orphan is not None and endpoint.first_orphan.has_ended():
        orphan = endpoint.first_orphan
        endpoint.first_orphan, orphan.next_orphan = orphan.next_orphan, None
        if endpoint.first_orphan is None:
            endpoint.last_orphan = None
        note_outcome(endpoint, orphan)
        orphan = None
    return 0


cdef Pending take_orphans(Endpoint endpoint):
    """Empties the list, and returns its head."""
    cdef Pending first = endpoint.first_orphan
    endpoint.first_orphan = endpoint.last_orphan = None
    return first


cdef void unlink_orphans(Pending following) noexcept:
    """One by one: a joined request may keep any of them, and recursion would overflow the stack."""
    cdef Pending orphan
    while following is not None:
        orphan = following
        following, orphan.next_orphan = orphan.next_orphan, None


cdef object take_orphan_error(Endpoint endpoint):
    """Returns, once, the first failure among the dropped requests that have ended."""
    cdef Pending orphan
    cdef Pending following = take_orphans(endpoint)
    while following is not None:
        orphan = following
        following, orphan.next_orphan = orphan.next_orphan, None
        if orphan.has_ended():
            note_outcome(endpoint, orphan)
        else:
            adopt_orphan(endpoint, orphan)
    collect(endpoint)
    error, endpoint.orphan_error = endpoint.orphan_error, None
    return error


cdef int raise_orphan_error(Endpoint endpoint) except -1:
    error = take_orphan_error(endpoint)
    if error is not None:
        raise unless_exiting(error)
    return 0
