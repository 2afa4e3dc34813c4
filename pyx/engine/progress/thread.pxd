from libc.stdint cimport uint32_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_settings

cdef extern int progress_thread_prepare(const skiff_settings* settings) noexcept nogil
cdef extern int progress_thread_adopt(Endpoint* ep) noexcept nogil
cdef extern bint progress_thread_poll_for(Endpoint* ep, uint32_t events) noexcept nogil
cdef extern void progress_thread_note_traffic(Endpoint* ep) noexcept nogil
cdef extern void progress_thread_forget(Endpoint* ep) noexcept nogil
cdef extern void poll_mode_watch(Endpoint* ep) noexcept nogil
cdef extern int progress_thread_assign(Endpoint* ep, const skiff_settings* settings) noexcept nogil
