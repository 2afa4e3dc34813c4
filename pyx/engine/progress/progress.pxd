# Each of these is called, and returns, with the endpoint locked.
from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint

cdef extern bint break_off(Endpoint* ep, int64_t result) noexcept nogil
cdef extern bint transmit(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern bint pump(Endpoint* ep, int64_t budget) noexcept nogil
cdef extern void take_in(Endpoint* ep) noexcept nogil
cdef extern void catch_up(Endpoint* ep) noexcept nogil
cdef extern void disarm(Endpoint* ep) noexcept nogil
cdef extern bint rearm(Endpoint* ep) noexcept nogil
cdef extern void settle(Endpoint* ep) noexcept nogil
cdef extern void settle_in_run(Endpoint* ep) noexcept nogil
cdef extern void transmit_and_settle(Endpoint* ep) noexcept nogil
cdef extern void progress_stop(Endpoint* ep) noexcept nogil
cdef extern int fail_peer_gone(Endpoint* ep) noexcept nogil
