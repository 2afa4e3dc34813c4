from libc.stdint cimport uint32_t

from pyx.includes.linux cimport sockaddr, sockaddr_storage


cdef extern from "<net/if.h>" nogil:
    enum:
        IF_NAMESIZE, IFF_UP, IFF_RUNNING, IFF_LOOPBACK
    unsigned if_nametoindex(const char* name)

# From where an IP address can be reached.
cdef enum Scope:
    SCOPE_WILDCARD
    SCOPE_LOOPBACK
    SCOPE_LINK
    SCOPE_GLOBAL

cdef extern Scope scope_of(const sockaddr* address) noexcept nogil
# Whether it is a link-local IPv6 address without a zone, which is the index of an interface.
cdef extern bint lacks_zone(const sockaddr* address) noexcept nogil
# Fills in the interfaces that have a link-local IPv6 address, and returns their count.
cdef extern size_t zones_list(uint32_t* zones, size_t capacity) noexcept nogil
# Replaces a wildcard's host with the address by which other machines most likely reach this one,
# or with loopback if there is none. `family` is preferred, and an IPv4 wildcard gets no other.
cdef extern void wildcard_replace(sockaddr_storage* address, int family) noexcept nogil
