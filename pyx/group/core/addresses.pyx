"""Addresses as ranks pass them on. A zone names an interface, so it holds on one machine only."""
from libc.errno cimport ECONNRESET
from libc.stdio cimport snprintf
from libc.string cimport strchr, strcmp, strcspn, strncasecmp, strrchr, strspn

from pyx.base.errors cimport fail
from pyx.base.interfaces cimport (
    IFF_UP, SCOPE_GLOBAL, SCOPE_LINK, SCOPE_LOOPBACK, SCOPE_WILDCARD, scope_of,
)
from pyx.base.sockets cimport ADDRESS_TEXT, address_text
from pyx.engine.core.locks cimport control_lock, control_unlock
from pyx.engine.core.types cimport Endpoint
from pyx.includes.linux cimport (
    AF_INET, AF_INET6, freeifaddrs, getifaddrs, getpeername, getsockname, ifaddrs, inet_pton,
    sockaddr, sockaddr_in, sockaddr_in6, sockaddr_storage, socklen_t,
)


cdef size_t host_length(const char* address) noexcept nogil:
    cdef const char* colon = strrchr(address, c':')
    return colon - address if colon != NULL else 0


cdef Scope scope_of_text(const char* address) noexcept nogil:
    """A host name counts as global."""
    cdef sockaddr_storage parsed
    cdef char host[ADDRESS_TEXT]
    cdef bint is_ipv6 = address[0] == c'['
    snprintf(host, ADDRESS_TEXT, "%.*s", <int>strcspn(address + is_ipv6, "%]" if is_ipv6 else ":"),
             address + is_ipv6)
    parsed.ss_family = AF_INET6 if is_ipv6 else AF_INET
    cdef void* number = (<void*>&(<sockaddr_in6*>&parsed).sin6_addr if is_ipv6
                         else <void*>&(<sockaddr_in*>&parsed).sin_addr)
    if inet_pton(parsed.ss_family, host, number) != 1:
        return SCOPE_WILDCARD if strcmp(host, "*") == 0 else SCOPE_GLOBAL
    return scope_of(<sockaddr*>&parsed)


cdef bint takes_zone(const char* address) noexcept nogil:
    return address[0] == c'[' and scope_of_text(address) == SCOPE_LINK


cdef bint is_named(const char* address) noexcept nogil:
    return not (address[0] == c'[' or strspn(address, "0123456789.") >= host_length(address)
                or strncasecmp(address, "localhost:", 10) == 0)


cdef void join_host_and_port(const char* host, int port, char* out) noexcept nogil:
    cdef bint is_bare = host[0] != c'[' and strchr(host, c':') != NULL
    snprintf(out, ADDRESS_TEXT, "[%.255s]:%d" if is_bare else "%.255s:%d", host, port)


cdef void with_port_of(const char* address, const char* other, char* out) noexcept nogil:
    snprintf(out, ADDRESS_TEXT, "%.*s%s", <int>host_length(address), address,
             other + host_length(other))


cdef void with_zone(const char* address, const char* zone, char* out) noexcept nogil:
    if takes_zone(address):
        snprintf(out, ADDRESS_TEXT, "%.*s%s%s]%s", <int>strcspn(address, "%]"), address,
                 <char*>"%" if zone[0] else <char*>"", zone, address + host_length(address))
    else:
        snprintf(out, ADDRESS_TEXT, "%s", address)


cdef bint describe(const ifaddrs* interface, char* out) noexcept nogil:
    if (interface.ifa_addr == NULL or interface.ifa_addr.sa_family not in (AF_INET, AF_INET6)
            or not interface.ifa_flags & IFF_UP):
        return False
    address_text(interface.ifa_addr, sizeof(sockaddr_storage), out)
    return scope_of(interface.ifa_addr) != SCOPE_LOOPBACK


cdef ifaddrs* list_interfaces() noexcept nogil:
    cdef ifaddrs* first = NULL
    return first if getifaddrs(&first) == 0 else NULL


cdef bint is_same_host(const char* one, const char* other) noexcept nogil:
    """Ignores their zones."""
    cdef size_t length = min(strcspn(one, "%]"), host_length(one))
    return (length == min(strcspn(other, "%]"), host_length(other))
            and strncasecmp(one, other, length) == 0)


cdef void zone_of(const char* address, char* zone) noexcept nogil:
    cdef char own[ADDRESS_TEXT]
    cdef const char* percent = strchr(address, c'%')
    if percent != NULL:
        snprintf(zone, MAX_ZONE, "%.*s", <int>strcspn(percent + 1, "]"), percent + 1)
        return
    zone[0] = 0
    first = each = list_interfaces()
    while each != NULL:
        if describe(each, own) and is_same_host(own, address):
            snprintf(zone, MAX_ZONE, "%.*s", <int>strcspn(each.ifa_name, ":"), each.ifa_name)
        each = each.ifa_next
    freeifaddrs(first)


cdef int socket_addresses(skiff_endpoint* endpoint, char* ours, char* theirs) noexcept nogil:
    cdef sockaddr_storage local, remote
    cdef socklen_t length = sizeof(local)
    control_lock()
    connection = (<Endpoint*>endpoint).conn.connection
    cdef bint is_open = (connection != NULL
                         and getsockname(connection.socket, <sockaddr*>&local, &length) == 0
                         and getpeername(connection.socket, <sockaddr*>&remote, &length) == 0)
    control_unlock()
    if not is_open:
        return fail(ECONNRESET, "the connection has ended")
    address_text(<sockaddr*>&local, length, ours)
    address_text(<sockaddr*>&remote, length, theirs)
    return 0


cdef void visit_own_addresses(AddressVisitor visit, void* context) noexcept nogil:
    cdef char own[ADDRESS_TEXT]
    cdef char bare[ADDRESS_TEXT]
    cdef bint stopped = False
    cdef int wants_link_local
    first = list_interfaces()
    for wants_link_local in range(2):
        each = first
        while each != NULL and not stopped:
            if describe(each, own) and takes_zone(own) == wants_link_local:
                with_zone(own, "", bare)
                stopped = visit(context, bare)
            each = each.ifa_next
    freeifaddrs(first)
