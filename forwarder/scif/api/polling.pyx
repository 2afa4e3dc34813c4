"""scif_poll: poll, with the few events put right that a socket cannot show."""
from libc.errno cimport EFAULT, EINTR, EINVAL, errno
from libc.math cimport ceil
from posix.resource cimport RLIMIT_NOFILE, getrlimit, rlimit

from forwarder.scif.abi cimport scif_pollepd
from forwarder.scif.api.dispatch cimport carry_out
from forwarder.scif.base.syscall cimport Caller, accessible, commence, conclude
from forwarder.scif.request cimport POLL, Order, order_of
from pyx.includes.linux cimport POLLERR, POLLHUP, POLLIN, POLLOUT, poll, pollfd
from pyx.includes.threads cimport now


cdef short corrected(const scif_pollepd* entry, short seen) noexcept nogil:
    cdef Order order = order_of(POLL, entry.events)
    cdef int events = carry_out(entry.epd, &order) if entry.epd >= 0 else -1
    if events < 0:  # no endpoint
        return seen
    return events or seen & ~(POLLIN | POLLOUT | POLLERR | POLLHUP)


cdef int poll_outside(scif_pollepd* entries, unsigned count, int milliseconds,
                      Caller caller) noexcept nogil:
    """No lock is held, so the thread may be cancelled here, and a signal handler may call us."""
    conclude(0, caller)
    cdef int result = -errno if poll(<pollfd*>entries, count, milliseconds) < 0 else 0
    commence()
    return result


cdef int poll_once(scif_pollepd* entries, unsigned count, int milliseconds,
                   Caller caller) noexcept nogil:
    cdef unsigned index
    cdef bint at_once = False
    cdef int ready = 0
    for index in range(count):
        at_once = at_once or corrected(&entries[index], 0) != 0
    cdef int result = poll_outside(entries, count, 0 if at_once else milliseconds, caller)
    if result < 0 and not (result == -EINTR and at_once):
        return result
    for index in range(count):
        if at_once or entries[index].revents:
            entries[index].revents = corrected(&entries[index], entries[index].revents)
        ready += entries[index].revents != 0
    return ready


cdef int poll_entries(scif_pollepd* entries, unsigned count, int milliseconds,
                      Caller caller) noexcept nogil:
    cdef rlimit limit
    cdef double deadline = now() + milliseconds * 1e-3
    if count > 1 and getrlimit(RLIMIT_NOFILE, &limit) == 0 and count > limit.rlim_cur:
        return -EINVAL
    if count > 0 and not accessible(entries, count * sizeof(scif_pollepd), True):
        return -EFAULT
    cdef int ready = poll_once(entries, count, milliseconds, caller)
    while ready == 0 and milliseconds != 0:  # the epd may have shown what was no longer true
        if milliseconds > 0:
            milliseconds = <int>max(ceil((deadline - now()) * 1e3), 0)
        ready = poll_once(entries, count, milliseconds, caller) if milliseconds != 0 else 0
    return ready


cdef public int scif_poll(scif_pollepd* entries, unsigned count, long milliseconds) noexcept nogil:
    cdef Caller caller = commence()
    return conclude(poll_entries(entries, count, max(-1, <int>milliseconds), caller), caller)
