"""Converts IP addresses, and finds the network interface that has one."""
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcmp, strcspn, strncmp

from pyx.includes.linux cimport (
    AF_INET, AF_INET6, IN6_IS_ADDR_V4MAPPED, freeifaddrs, getifaddrs, ifaddrs, in_addr, inet_ntop,
    sockaddr_in, sockaddr_in6,
)


cdef extern from "<net/if.h>" nogil:
    enum:
        IFF_LOOPBACK


cdef socklen_t address_host(const sockaddr* address, sockaddr_storage* host) noexcept nogil:
    cdef const sockaddr_in6* ipv6 = <const sockaddr_in6*>address
    cdef sockaddr_in* ipv4 = <sockaddr_in*>host
    memset(host, 0, sizeof(sockaddr_storage))
    if address == NULL or address.sa_family not in (AF_INET, AF_INET6):
        return 0
    if address.sa_family == AF_INET:
        ipv4.sin_addr = (<const sockaddr_in*>address).sin_addr
    elif IN6_IS_ADDR_V4MAPPED(&ipv6.sin6_addr):
        memcpy(&ipv4.sin_addr, &ipv6.sin6_addr.s6_addr[12], sizeof(in_addr))
    else:
        memcpy(host, ipv6, sizeof(sockaddr_in6))
        (<sockaddr_in6*>host).sin6_port = 0
        return sizeof(sockaddr_in6)
    ipv4.sin_family = AF_INET
    return sizeof(sockaddr_in)


cdef const char* address_text(const sockaddr* address, char* text) noexcept nogil:
    cdef sockaddr_storage host
    text[0] = 0
    address_host(address, &host)
    if host.ss_family == AF_INET:
        inet_ntop(AF_INET, &(<sockaddr_in*>&host).sin_addr, text, INET6_ADDRSTRLEN)
    elif host.ss_family == AF_INET6:
        inet_ntop(AF_INET6, &(<sockaddr_in6*>&host).sin6_addr, text, INET6_ADDRSTRLEN)
    return text


cdef bint interface_of(const sockaddr* address, char* name, size_t capacity) noexcept nogil:
    cdef char wanted[INET6_ADDRSTRLEN]
    cdef char text[INET6_ADDRSTRLEN]
    cdef ifaddrs* interfaces
    if getifaddrs(&interfaces) < 0:
        return False
    # The loopback interface answers for all of 127.0.0.0/8, but lists only one address.
    cdef bint loopback = strncmp(address_text(address, wanted), "127.", 4) == 0
    cdef ifaddrs* each = interfaces
    while each != NULL and not (each.ifa_flags & IFF_LOOPBACK != 0 if loopback
                                else strcmp(address_text(each.ifa_addr, text), wanted) == 0):
        each = each.ifa_next
    cdef bint found = each != NULL
    if found:
        snprintf(name, capacity, "%.*s", <int>strcspn(each.ifa_name, ":"), each.ifa_name)
    freeifaddrs(interfaces)
    return found
