"""Skiff's own transports, and the entries of the transport setting."""
from libc.stdio cimport snprintf
from libc.string cimport strcmp, strlen, strncmp, strrchr, strspn

from pyx.base.text cimport text_join, text_next
from pyx.includes.linux cimport PATH_MAX
from pyx.includes.startup cimport at_load

cdef BuiltIn built_in[BUILT_IN_COUNT]


cdef at_load list_built_in() noexcept nogil:
    built_in[0] = BuiltIn("shm", "shm", "libc6-dev")
    built_in[1] = BuiltIn("rdma", "rdma", "libibverbs-dev and librdmacm-dev")
    built_in[2] = BuiltIn("ucx", "ucx", "libucx-dev")
    built_in[3] = BuiltIn("tcp", "tcp", "libc6-dev")
    built_in[4] = BuiltIn("udp", "fabric", "libfabric-dev")
    built_in[5] = BuiltIn("fabric", "fabric", "libfabric-dev")


cdef const BuiltIn* built_in_at(size_t index) noexcept nogil:
    return &built_in[index] if index < BUILT_IN_COUNT else NULL


cdef bint transport_name_of(const char* entry, char* name) noexcept nogil:
    cdef const char* slash = strrchr(entry, ord("/"))
    cdef size_t length = 0
    if slash == NULL:
        return snprintf(name, TRANSPORT_NAME, "%s", entry) < TRANSPORT_NAME
    if strncmp(slash, "/libskiff_", strlen("/libskiff_")) == 0:
        slash += strlen("/libskiff_")
        length = strspn(slash, "abcdefghijklmnopqrstuvwxyz0123456789_-")
    snprintf(name, TRANSPORT_NAME, "%.*s", <int>length, slash)
    return 0 < length < TRANSPORT_NAME and strcmp(slash + length, ".so") == 0


cdef void entry_names(const char* entries, char* names, size_t capacity) noexcept nogil:
    """The same list with each plug-in's name in place of its file."""
    cdef char entry[PATH_MAX]
    cdef char name[TRANSPORT_NAME]
    names[0] = 0
    while text_next(&entries, entry, PATH_MAX):
        transport_name_of(entry, name)
        text_join(names, capacity, ",", name)
