# The peer's notifications. These need the endpoint's lock.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Tag, Window
from pyx.engine.core.wire cimport StepSpec
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport unlikely

# These take the rx frame of that kind.
cdef extern int handle_tag(Endpoint* ep) noexcept nogil
cdef extern int handle_notify(Endpoint* ep) noexcept nogil

# For a step of one of the peer's triggered chains. Fails with ENOSPC.
cdef extern int triggered_notify(Endpoint* ep, Window* window, const StepSpec* spec) noexcept nogil

cdef extern void tags_clear(Endpoint* ep) noexcept nogil


cdef inline Tag* take_tag(Endpoint* ep) noexcept nogil:
    """The tag that came ahead of the frame that notifies, or NULL."""
    cdef Tag* tag = ep.rx_frame.tag
    ep.rx_frame.tag = NULL
    return tag


cdef inline uint64_t tags_taken(const Endpoint* ep) noexcept nogil:
    return atomic_get(&ep.target.peer_tags.taken) if unlikely(ep.target.peer_tags != NULL) else 0
