"""scif_poll: calls poll, and corrects the few events that a socket cannot show."""
from libc.errno cimport EFAULT, EINTR, EINVAL, errno
from libc.math cimport ceil

from forwarder.scif.abi cimport scif_pollepd
from forwarder.scif.api.dispatch cimport epd_call
from forwarder.scif.base.syscall cimport Caller, call_enter, call_leave, is_accessible
from forwarder.scif.request cimport POLL, Request, request_of
from pyx.includes.limits cimport descriptor_limit
from pyx.includes.linux cimport POLLERR, POLLHUP, POLLIN, POLLOUT, poll, pollfd
from pyx.includes.threads cimport now


cdef short exact_events(const scif_pollepd* entry, short seen) noexcept nogil:
    cdef Request req = request_of(POLL, entry.events)
    cdef int events = epd_call(entry.epd, &req) if entry.epd >= 0 else -1
    if events < 0:  # it is not an endpoint
        return seen
    return events or seen & ~(POLLIN | POLLOUT | POLLERR | POLLHUP)


cdef int poll_unlocked(scif_pollepd* entries, unsigned count, int milliseconds,
                       Caller caller) noexcept nogil:
    """No lock is held, so the thread may be cancelled here, and a signal handler may call us."""
    call_leave(0, caller)
    cdef int result = -errno if poll(<pollfd*>entries, count, milliseconds) < 0 else 0
    call_enter()
    return result


cdef int poll_once(scif_pollepd* entries, unsigned count, int milliseconds,
                   Caller caller) noexcept nogil:
    cdef unsigned index
    cdef bint any_ready = False
    cdef int ready = 0
    for index in range(count):
        any_ready = any_ready or exact_events(&entries[index], 0) != 0
    cdef int result = poll_unlocked(entries, count, 0 if any_ready else milliseconds, caller)
    if result < 0 and not (result == -EINTR and any_ready):
        return result
    for index in range(count):
        if any_ready or entries[index].revents:
            entries[index].revents = exact_events(&entries[index], entries[index].revents)
        ready += entries[index].revents != 0
    return ready


cdef int poll_entries(scif_pollepd* entries, unsigned count, int milliseconds,
                      Caller caller) noexcept nogil:
    cdef double deadline = now() + milliseconds * 1e-3
    if count > 1 and count > <unsigned>descriptor_limit():
        return -EINVAL
    if count > 0 and not is_accessible(entries, count * sizeof(scif_pollepd), True):
        return -EFAULT
    cdef int ready = poll_once(entries, count, milliseconds, caller)
    while ready == 0 and milliseconds != 0:  # the epd may have shown a stale event
        if milliseconds > 0:
            milliseconds = <int>max(ceil((deadline - now()) * 1e3), 0)
        ready = poll_once(entries, count, milliseconds, caller) if milliseconds != 0 else 0
    return ready


cdef public int scif_poll(scif_pollepd* entries, unsigned count, long milliseconds) noexcept nogil:
    cdef Caller caller = call_enter()
    return call_leave(poll_entries(entries, count, max(-1, <int>milliseconds), caller), caller)
