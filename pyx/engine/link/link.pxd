from libc.stdint cimport uint32_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.transport_api cimport skiff_transport

cdef extern void link_close(Endpoint* ep) noexcept nogil
cdef extern void link_open(Endpoint* ep, const skiff_transport* transport,
                           void* link) noexcept nogil
cdef extern void link_configure(Endpoint* ep,
                                bint encrypted, const skiff_transport* stripe_transport,
                                bint may_stripe) noexcept nogil
cdef extern bint stripes_begin_dialling(Endpoint* ep) noexcept nogil
cdef extern void stripes_report(Endpoint* ep, uint32_t opened, bint late) noexcept nogil
cdef extern int stripes_ask(Endpoint* ep) noexcept nogil
cdef extern void link_trim_buffers(Endpoint* ep) noexcept nogil
cdef extern int handle_stripes(Endpoint* ep) noexcept nogil
