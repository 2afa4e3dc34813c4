from libc.stdint cimport uint32_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_settings

cdef extern int worker_prepare(const skiff_settings* settings) noexcept nogil
cdef extern int worker_adopt(Endpoint* ep) noexcept nogil
cdef extern bint worker_poll_for(Endpoint* ep, uint32_t events) noexcept nogil
cdef extern void worker_note_traffic(Endpoint* ep) noexcept nogil
cdef extern void worker_forget(Endpoint* ep) noexcept nogil
cdef extern void worker_watch_lapse(Endpoint* ep) noexcept nogil
cdef extern int worker_assign(Endpoint* ep, const skiff_settings* settings) noexcept nogil
