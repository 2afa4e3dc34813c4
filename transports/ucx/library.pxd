from pyx.api cimport skiff_settings
from transports.ucx.ucp cimport ucs_status_t

cdef extern int library_load(const skiff_settings* settings) noexcept nogil
cdef extern const char* library_path() noexcept nogil
# Counts our contexts, which keep UCX's own thread running.
cdef extern void library_use(int change) noexcept nogil
# What UCX last logged on this thread, which says more than its status, or else the status.
cdef extern const char* library_cause(ucs_status_t status) noexcept nogil
cdef extern int library_fail(int code, const char* what, ucs_status_t status) noexcept nogil
