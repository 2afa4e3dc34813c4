from pyx.api cimport skiff_settings
from transports.contract cimport skiff_transport

# The transports this build knows, in the order that `auto` tries them; NULL past the end.
cdef extern const char* transport_name_at(size_t index) noexcept nogil
# Loads a transport and asks whether it can work here, under these settings.
cdef extern int transport_probe(const char* name, const skiff_settings* settings,
                                const skiff_transport** out, char* detail,
                                size_t capacity) noexcept nogil
