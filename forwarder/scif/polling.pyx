"""scif_poll: poll, with the few events put right that a socket cannot show."""
from libc.errno cimport EFAULT, errno
from libc.limits cimport INT_MAX

from forwarder.scif.abi cimport scif_pollepd
from forwarder.scif.calls cimport conclude
from forwarder.scif.endpoint cimport (
    BOUND, LISTENING, UNBOUND, Endpoint, endpoint_find, endpoint_release,
)
from pyx.atomic cimport atomic_get
from pyx.linux cimport POLLERR, POLLHUP, POLLIN, poll, pollfd


cdef short corrected(const scif_pollepd* entry, short seen) noexcept nogil:
    cdef Endpoint* endpoint = endpoint_find(entry.epd)
    if endpoint == NULL:
        return seen
    cdef int phase = atomic_get(&endpoint.phase)
    if phase == UNBOUND or phase == BOUND or (phase == LISTENING and not entry.events & POLLIN):
        seen = POLLERR
    elif seen & POLLHUP:
        seen = POLLHUP | (entry.events & atomic_get(&endpoint.readiness.events))
    endpoint_release(endpoint)
    return seen


cdef public int scif_poll(scif_pollepd* entries, unsigned count, long milliseconds) noexcept nogil:
    cdef int saved = errno, ready = 0
    cdef unsigned index
    if entries == NULL and count > 0:
        return conclude(-EFAULT, saved)
    for index in range(count):
        if corrected(&entries[index], 0):
            milliseconds = 0
    if poll(<pollfd*>entries, count, max(-1, min(milliseconds, INT_MAX))) < 0:
        return -1
    for index in range(count):
        entries[index].revents = corrected(&entries[index], entries[index].revents)
        ready += entries[index].revents != 0
    return conclude(ready, saved)
