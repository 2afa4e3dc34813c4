cdef enum:
    BUILT_IN_COUNT = 6
    TRANSPORT_NAME = 32

cdef struct BuiltIn:
    const char* name
    const char* file  # the NAME of its libskiff_NAME.so
    const char* packages  # what building it needs, on Debian

cdef extern const BuiltIn* built_in_at(size_t index) noexcept nogil  # NULL past the end

# An entry of the transport setting is a name, or the path of a file called libskiff_NAME.so.
# `name` holds TRANSPORT_NAME bytes. transport_name_of is False for any other file.
cdef extern bint transport_name_of(const char* entry, char* name) noexcept nogil
cdef extern void entry_names(const char* entries, char* names, size_t capacity) noexcept nogil
