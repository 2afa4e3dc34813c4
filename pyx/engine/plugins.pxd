from transports.contract cimport skiff_transport

# The transports this build knows, in the order that `auto` tries them; NULL past the end.
cdef extern const char* transport_name_at(size_t index) noexcept nogil
cdef extern int transport_load(const char* name, const skiff_transport** out) noexcept nogil
