from libc.stdint cimport uint64_t

from forwarder.scif.endpoint cimport Endpoint, Window


cdef extern void windows_init(Endpoint* endpoint) noexcept nogil
# The window that holds the offset, or NULL. Hold window_lock while using it.
cdef extern Window* window_at(Endpoint* endpoint, uint64_t offset) noexcept nogil
# Call it after the link has been shut down.
cdef extern void windows_clear(Endpoint* endpoint) noexcept nogil
