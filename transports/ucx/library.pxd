from pyx.includes.api cimport skiff_settings
from transports.ucx.ucp cimport Library, ucs_status_t

cdef extern int library_load(const skiff_settings* settings, Library** out) noexcept nogil
# The copy that is likeliest to be the same release as the peer's. It follows library_load.
cdef extern Library* library_for_peer(const char* version) noexcept nogil
cdef extern bint library_is_release(const Library* ucx, const char* version) noexcept nogil
# What UCX last logged on this thread, which says more than its status, or else the status.
cdef extern const char* library_cause(const Library* ucx, ucs_status_t status) noexcept nogil
cdef extern int library_fail(const Library* ucx, int code, const char* what,
                             ucs_status_t status) noexcept nogil
