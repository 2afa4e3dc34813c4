from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

# All need the endpoint locked. These make progress.
cdef extern bint endpoint_progress(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern bint progress_tx(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern void drain_rx(Endpoint* ep) noexcept nogil

# A caller that has changed the endpoint calls one of these before it unlocks for the last time.
cdef extern void release_progress(Endpoint* ep) noexcept nogil
cdef extern void release_in_run(Endpoint* ep) noexcept nogil
cdef extern void drain_and_release(Endpoint* ep) noexcept nogil
cdef extern void send_and_release(Endpoint* ep) noexcept nogil

# A thread disarms the link while it polls.
cdef extern void disarm(Endpoint* ep) noexcept nogil
cdef extern bint rearm(Endpoint* ep) noexcept nogil

cdef extern int fail_peer_gone(Endpoint* ep) noexcept nogil
cdef extern bint fail_link(Endpoint* ep, int64_t result) noexcept nogil
cdef extern void progress_stop(Endpoint* ep) noexcept nogil
