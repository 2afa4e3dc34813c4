# Tells whether a connection stays on this machine.
from libc.string cimport memcmp

from pyx.includes.linux cimport (
    AF_INET, AF_INET6, IN6_IS_ADDR_V4MAPPED, IN_LOOPBACKNET, getpeername, getsockname, in6_addr,
    sockaddr, sockaddr_in, sockaddr_in6, sockaddr_storage, socklen_t,
)


cdef inline const unsigned char* host_bytes(const sockaddr_storage* address) noexcept nogil:
    if address.ss_family == AF_INET:
        return <const unsigned char*>&(<const sockaddr_in*>address).sin_addr
    return <const unsigned char*>&(<const sockaddr_in6*>address).sin6_addr


cdef inline bint stays_on_this_host(int connected) noexcept nogil:
    """Whether a TCP socket's packets take the loopback device."""
    cdef sockaddr_storage ours, theirs
    cdef socklen_t length = sizeof(ours)
    if (getsockname(connected, <sockaddr*>&ours, &length) < 0
            or getpeername(connected, <sockaddr*>&theirs, &length) < 0
            or (theirs.ss_family != AF_INET and theirs.ss_family != AF_INET6)):
        return False
    cdef const unsigned char* host = host_bytes(&theirs)
    cdef size_t size = 4 if theirs.ss_family == AF_INET else 16
    cdef bint is_ipv4 = size == 4 or IN6_IS_ADDR_V4MAPPED(<const in6_addr*>host)
    if is_ipv4 and host[size - 4] == IN_LOOPBACKNET:
        return True
    return memcmp(host_bytes(&ours), host, size) == 0
