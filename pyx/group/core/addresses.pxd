# The host of an address may be "*" here, for every interface. Each `out` has ADDRESS_TEXT bytes.
from pyx.base.interfaces cimport Scope
from pyx.includes.api cimport skiff_endpoint

cdef enum:
    MAX_ZONE = 16

ctypedef bint (*AddressVisitor)(void* context, const char* address) noexcept nogil

cdef extern size_t host_length(const char* address) noexcept nogil
cdef extern Scope scope_of_text(const char* address) noexcept nogil
# Whether it is a link-local IPv6 address.
cdef extern bint takes_zone(const char* address) noexcept nogil
cdef extern bint is_named(const char* address) noexcept nogil
cdef extern bint is_same_host(const char* one, const char* other) noexcept nogil
cdef extern void join_host_and_port(const char* host, int port, char* out) noexcept nogil
# The host of the first address, and the port of the second.
cdef extern void with_port_of(const char* address, const char* other, char* out) noexcept nogil
# Only a link-local address changes. An empty zone removes the one it has.
cdef extern void with_zone(const char* address, const char* zone, char* out) noexcept nogil
# The address's zone, or else the interface of this machine that has it, or else "".
cdef extern void zone_of(const char* address, char* zone) noexcept nogil
# The numeric addresses of a connected endpoint's socket.
cdef extern int socket_addresses(skiff_endpoint* endpoint, char* ours, char* theirs) noexcept nogil
# This machine's addresses but for loopback, with port 0 and no zone, until the visitor returns
# true. Link-local ones come last.
cdef extern void visit_own_addresses(AddressVisitor visit, void* context) noexcept nogil
