"""This machine's IP addresses. It asks only the kernel, as a name server may be slow."""
from libc.stdint cimport uint16_t
from libc.stdio cimport FILE, fclose, fgets, fopen, sscanf
from libc.string cimport memcpy, memset, strcmp, strlen, strncmp

from pyx.includes.linux cimport (
    AF_INET, AF_INET6, IN6_IS_ADDR_LINKLOCAL, IN6_IS_ADDR_LOOPBACK, IN6_IS_ADDR_UNSPECIFIED,
    INADDR_LOOPBACK, freeifaddrs, getifaddrs, htonl, ifaddrs, in6_addr, sockaddr_in, sockaddr_in6,
)

# The interface of the default route in each family, or an empty name.
cdef struct Routes:
    char ipv4[IF_NAMESIZE]
    char ipv6[IF_NAMESIZE]


cdef Scope scope_of(const sockaddr* address) noexcept nogil:
    cdef const in6_addr* host = &(<const sockaddr_in6*>address).sin6_addr
    cdef const unsigned char* octets = <const unsigned char*>&(<const sockaddr_in*>address).sin_addr
    if address.sa_family == AF_INET6:
        return (SCOPE_WILDCARD if IN6_IS_ADDR_UNSPECIFIED(host)
                else SCOPE_LOOPBACK if IN6_IS_ADDR_LOOPBACK(host)
                else SCOPE_LINK if IN6_IS_ADDR_LINKLOCAL(host) else SCOPE_GLOBAL)
    return (SCOPE_WILDCARD if (<const sockaddr_in*>address).sin_addr.s_addr == 0
            else SCOPE_LOOPBACK if octets[0] == 127
            else SCOPE_LINK if octets[0] == 169 and octets[1] == 254 else SCOPE_GLOBAL)


cdef bint lacks_zone(const sockaddr* address) noexcept nogil:
    return (address.sa_family == AF_INET6 and scope_of(address) == SCOPE_LINK
            and (<const sockaddr_in6*>address).sin6_scope_id == 0)


cdef bint is_external(const ifaddrs* entry, int family) noexcept nogil:
    return (entry.ifa_addr != NULL and entry.ifa_addr.sa_family == family
            and entry.ifa_flags & (IFF_UP | IFF_LOOPBACK) == IFF_UP)


cdef size_t zones_list(uint32_t* zones, size_t capacity) noexcept nogil:
    cdef ifaddrs* found = NULL
    cdef size_t count = 0
    getifaddrs(&found)
    cdef const ifaddrs* entry = found
    while entry != NULL and count < capacity:
        if is_external(entry, AF_INET6) and scope_of(entry.ifa_addr) == SCOPE_LINK:
            zones[count] = (<const sockaddr_in6*>entry.ifa_addr).sin6_scope_id
            count += count == 0 or zones[count] != zones[count - 1]
        entry = entry.ifa_next
    freeifaddrs(found)
    return count


cdef void read_default_route(const char* path, const char* format, char* name) noexcept nogil:
    """Finds the preferred default route's interface. `format` scans its name, and ends in %n."""
    cdef FILE* file = fopen(path, "re")
    cdef char line[256]
    cdef int matched = 0
    while file != NULL and not matched and fgets(line, sizeof(line), file) != NULL:
        sscanf(line, format, name, &matched)
        if strcmp(name, "lo") == 0:  # an unreachable route
            matched = 0
    if file != NULL:
        fclose(file)
    if not matched:
        name[0] = 0


cdef inline bint starts_with(const char* text, const char* start) noexcept nogil:
    return strncmp(text, start, strlen(start)) == 0


cdef bint is_local_bridge(const char* name) noexcept nogil:
    """A bridge to this machine's own containers and virtual machines."""
    return (starts_with(name, "docker") or starts_with(name, "br-") or starts_with(name, "virbr")
            or starts_with(name, "podman") or starts_with(name, "cni") or starts_with(name, "lx"))


cdef unsigned score_of(const ifaddrs* entry, const Routes* routes, int family) noexcept nogil:
    """Ranks an address for advertising to other machines. Each term outweighs all that follow
    it."""
    cdef const char* name = entry.ifa_name
    cdef bint is_default = strcmp(name, routes.ipv4) == 0 or strcmp(name, routes.ipv6) == 0
    return (32 * (is_default or not is_local_bridge(name))
            + 16 * (scope_of(entry.ifa_addr) == SCOPE_GLOBAL)
            + 8 * (entry.ifa_flags & IFF_RUNNING != 0) + 4 * is_default
            + 2 * (entry.ifa_addr.sa_family == family) + 1)


cdef void wildcard_replace(sockaddr_storage* address, int family) noexcept nogil:
    cdef uint16_t port = (<sockaddr_in*>address).sin_port  # both families have it there
    cdef bint takes_ipv6 = address.ss_family == AF_INET6
    cdef ifaddrs* found = NULL
    cdef unsigned best = 0
    cdef Routes routes
    memset(&routes, 0, sizeof(routes))
    read_default_route("/proc/thread-self/net/route",
                       "%15s 00000000 %*s %*s %*s %*s %*s 00000000%n", routes.ipv4)
    read_default_route("/proc/thread-self/net/ipv6_route",
                       "%*s 00 %*s %*s %*s %*s %*s %*s %*s %15s%n", routes.ipv6)
    memset(address, 0, sizeof(sockaddr_storage))
    address.ss_family = family
    if family == AF_INET6:
        (<sockaddr_in6*>address).sin6_addr.s6_addr[15] = 1  # ::1
    else:
        (<sockaddr_in*>address).sin_addr.s_addr = htonl(INADDR_LOOPBACK)
    getifaddrs(&found)
    cdef const ifaddrs* entry = found
    while entry != NULL:
        if ((is_external(entry, AF_INET) or (takes_ipv6 and is_external(entry, AF_INET6)))
                and score_of(entry, &routes, family) > best):
            best = score_of(entry, &routes, family)
            memcpy(address, entry.ifa_addr, sizeof(sockaddr_in)
                   if entry.ifa_addr.sa_family == AF_INET else sizeof(sockaddr_in6))
        entry = entry.ifa_next
    freeifaddrs(found)
    (<sockaddr_in*>address).sin_port = port
