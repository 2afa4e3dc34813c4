from transports.contract cimport skiff_transport

# Skiff's own transports; NULL past the end.
cdef extern const char* transport_name_at(size_t index) noexcept nogil
# An entry of the transport setting is a name, or the path of a file called libskiff_NAME.so.
# `name` has room for TRANSPORT_NAME bytes. False if the file is called something else.
cdef extern bint transport_name_of(const char* entry, char* name) noexcept nogil
# Needs the control lock.
cdef extern int transport_load(const char* entry, const skiff_transport** out) noexcept nogil
cdef extern bint can_encrypt(const skiff_transport* transport) noexcept nogil
