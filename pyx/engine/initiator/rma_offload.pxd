from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint, Op

cdef extern bint native_suits(const Op* op) noexcept nogil
cdef extern int64_t native_advance(Endpoint* ep, Op* op, int64_t budget) noexcept nogil
cdef extern int native_submit(Endpoint* ep) noexcept nogil
cdef extern void native_count_landed(Endpoint* ep) noexcept nogil
cdef extern void native_end_read(Endpoint* ep, Op* op) noexcept nogil


cdef inline bint native_is_moving(const Endpoint* ep) noexcept nogil:
    return ep.native.landed < ep.native.started


cdef inline bint native_holds_frames(const Endpoint* ep) noexcept nogil:
    return ep.native.reads or (not ep.link.ordered and native_is_moving(ep))
