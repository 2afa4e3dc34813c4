from libc.stdint cimport uint16_t

from pyx.includes.linux cimport sockaddr, sockaddr_storage, socklen_t


cdef extern from "<netinet/in.h>" nogil:
    enum:
        INET6_ADDRSTRLEN
    struct in_addr:
        unsigned s_addr
    struct in6_addr:
        unsigned char s6_addr[16]
    struct sockaddr_in:
        uint16_t sin_family, sin_port
        in_addr sin_addr
    struct sockaddr_in6:
        uint16_t sin6_port
        in6_addr sin6_addr
        unsigned sin6_scope_id
    bint IN6_IS_ADDR_V4MAPPED(const in6_addr* address)
    bint IN6_IS_ADDR_LINKLOCAL(const in6_addr* address)

# Copies the address without its port, and turns an IPv4-mapped one into IPv4. Returns its length,
# or 0 if it is not an IP address.
cdef extern socklen_t address_host(const sockaddr* address, sockaddr_storage* host) noexcept nogil
# `text` must hold INET6_ADDRSTRLEN bytes.
cdef extern const char* address_text(const sockaddr* address, char* text) noexcept nogil
cdef extern bint interface_of(const sockaddr* address, char* name, size_t capacity) noexcept nogil
