from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Triggered

# With the endpoint locked.
cdef extern void triggered_add(Endpoint* ep, Triggered* chain) noexcept nogil
cdef extern void triggered_started(Endpoint* ep) noexcept nogil
cdef extern void triggered_remove(Endpoint* ep, Triggered* chain) noexcept nogil
cdef extern Triggered* triggered_stop(Endpoint* ep, uint64_t id) noexcept nogil
cdef extern void triggered_stop_all(Endpoint* ep) noexcept nogil
cdef extern int handle_cancel_chain(Endpoint* ep) noexcept nogil
