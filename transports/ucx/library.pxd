from pyx.includes.api cimport skiff_settings
from transports.ucx.ucp cimport Library, ucs_status_t

cdef extern int library_load(const skiff_settings* settings, Library** out) noexcept nogil
# The copy that is most likely to be the peer's release. Call library_load first.
cdef extern Library* library_for_peer(const char* version) noexcept nogil
cdef extern bint library_is_release(const Library* ucx, const char* version) noexcept nogil
# The last error that UCX logged on this thread, or else the status's less detailed text.
cdef extern const char* library_cause(const Library* ucx, ucs_status_t status) noexcept nogil
cdef extern int library_fail(const Library* ucx, int code, const char* what,
                             ucs_status_t status) noexcept nogil
