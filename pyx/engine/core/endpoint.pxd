from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_settings
from transports.contract cimport skiff_transport

cdef enum:
    CLOSE_GRACE = 1  # seconds that closing gives a peer for what should take a moment

cdef extern Endpoint* endpoint_new(const skiff_settings* settings) noexcept nogil
cdef extern int endpoint_link(Endpoint* ep, const skiff_transport* transport, void* link,
                              uint64_t credit) noexcept nogil
cdef extern Endpoint* endpoint_hold(Endpoint* ep) noexcept nogil
cdef extern void endpoint_drop(Endpoint* ep) noexcept nogil

cdef extern void endpoint_lock(Endpoint* ep) noexcept nogil
cdef extern bint endpoint_lock_soon(Endpoint* ep) noexcept nogil
cdef extern bint endpoint_try_lock(Endpoint* ep) noexcept nogil
cdef extern void endpoint_unlock(Endpoint* ep) noexcept nogil
cdef extern int endpoint_enter(Endpoint* ep) noexcept nogil

cdef extern unsigned endpoint_state(const Endpoint* ep) noexcept nogil
cdef extern int endpoint_error(const Endpoint* ep) noexcept nogil
cdef extern int protocol_error(const char* what) noexcept nogil
cdef extern void endpoint_fail(Endpoint* ep, int code) noexcept nogil
cdef extern void endpoint_retire(Endpoint* ep) noexcept nogil
