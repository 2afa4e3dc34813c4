from libc.stdint cimport uint32_t

from pyx.engine.core.types cimport Endpoint
from pyx.includes.api cimport skiff_settings

# With the control lock.
cdef extern int progress_thread_prepare(const skiff_settings* settings) noexcept nogil
cdef extern int progress_thread_assign(Endpoint* ep, const skiff_settings* settings) noexcept nogil

# With the endpoint locked.
cdef extern int progress_thread_add_link(Endpoint* ep) noexcept nogil
cdef extern void progress_thread_set_events(Endpoint* ep, uint32_t events) noexcept nogil
cdef extern void progress_thread_remove_link(Endpoint* ep) noexcept nogil
cdef extern void poll_mode_enter(Endpoint* ep) noexcept nogil
