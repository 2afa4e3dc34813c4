from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.core.endpoint cimport Endpoint, Window
from forwarder.scif.request cimport Request


# The window that holds the offset, or NULL. Hold window_lock while using it.
cdef extern Window* window_at(Endpoint* endpoint, uint64_t offset) noexcept nogil
cdef extern int64_t add_window(Endpoint* endpoint, Request* req) noexcept nogil
cdef extern int remove_windows(Endpoint* endpoint, const Request* req) noexcept nogil
# Call it after the link has been shut down.
cdef extern void windows_clear(Endpoint* endpoint) noexcept nogil
