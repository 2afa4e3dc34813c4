from pyx.includes.transport_api cimport skiff_transport

# Needs the control lock.
cdef extern int transport_load(const char* entry, const skiff_transport** out) noexcept nogil
