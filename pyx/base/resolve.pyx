"""Lists the socket addresses that a client tries, in the order of RFC 8305."""
from libc.errno cimport EHOSTUNREACH
from libc.stdint cimport uint32_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset, strchr, strlen, strrchr, strspn

from pyx.base.errors cimport fail, fail_memory
from pyx.base.interfaces cimport if_nametoindex, lacks_zone, zones_list
from pyx.base.sockets cimport ADDRESS_TEXT, address_is_unix, address_resolve
from pyx.base.unix_socket cimport unix_socket_address
from pyx.includes.linux cimport addrinfo, freeaddrinfo, sockaddr_in6, sockaddr_un

cdef enum:
    MAX_ZONES = 64


cdef int attempts_add(ConnectAttempts* dialling, const sockaddr* address,
                      socklen_t length) noexcept nogil:
    cdef Attempt* attempts = <Attempt*>realloc(dialling.attempts,
                                               (dialling.count + 1) * sizeof(Attempt))
    if attempts == NULL:
        return fail_memory()
    cdef Attempt* attempt = <Attempt*>memset(&attempts[dialling.count], 0, sizeof(Attempt))
    memcpy(&attempt.address, address, length)
    attempt.length, attempt.socket = length, -1
    dialling.attempts, dialling.timer = attempts, -1
    dialling.count += 1
    return 0


cdef void alternate_families(ConnectAttempts* dialling) noexcept nogil:
    """Interleaves IPv4 and IPv6, so that an unreachable family costs one attempt at most."""
    cdef Attempt* attempts = dialling.attempts
    cdef size_t at, other
    for at in range(1, dialling.count):
        other = at
        while (other < dialling.count
               and attempts[other].address.ss_family == attempts[at - 1].address.ss_family):
            other += 1
        while at < other < dialling.count:
            attempts[other], attempts[other - 1] = attempts[other - 1], attempts[other]
            other -= 1


cdef int add_in_each_zone(ConnectAttempts* dialling, const sockaddr* given) noexcept nogil:
    cdef sockaddr_in6 address = (<const sockaddr_in6*>given)[0]
    cdef uint32_t zones[MAX_ZONES]
    cdef size_t at
    cdef int result = 0
    for at in range(zones_list(zones, MAX_ZONES)):
        address.sin6_scope_id = zones[at]
        result = result or attempts_add(dialling, <sockaddr*>&address, sizeof(address))
    return result


cdef const char* without_foreign_zone(const char* address, char* buffer) noexcept nogil:
    """Drops a %zone that names no interface here: it is the name on the listener's machine."""
    cdef const char* zone = strchr(address, c'%') if address != NULL else NULL
    cdef const char* end = strrchr(zone, c']') if zone != NULL else NULL
    if end == NULL or strlen(address) >= ADDRESS_TEXT:
        return address
    snprintf(buffer, ADDRESS_TEXT, "%.*s", <int>(end - zone - 1), zone + 1)
    if buffer[strspn(buffer, "0123456789")] == 0 or if_nametoindex(buffer) != 0:
        return address
    snprintf(buffer, ADDRESS_TEXT, "%.*s%s", <int>(zone - address), address, end)
    return buffer


cdef int add_host(ConnectAttempts* dialling, const char* address) noexcept nogil:
    cdef char buffer[ADDRESS_TEXT]
    cdef addrinfo* found
    cdef int result = address_resolve(without_foreign_zone(address, buffer), &found)
    if result < 0:
        return result
    cdef const addrinfo* each = found
    while result == 0 and each != NULL:
        result = (add_in_each_zone(dialling, each.ai_addr) if lacks_zone(each.ai_addr)
                  else attempts_add(dialling, each.ai_addr, each.ai_addrlen))
        each = each.ai_next
    freeaddrinfo(found)
    if result == 0 and dialling.count == 0:
        return fail(EHOSTUNREACH, "cannot connect to %s: it is link-local, and no interface here "
                    "has such an address", address)
    alternate_families(dialling)
    return result


cdef int add_unix_socket(ConnectAttempts* dialling, const char* address) noexcept nogil:
    cdef sockaddr_un file
    cdef int length = unix_socket_address(address, &file)
    return length if length < 0 else attempts_add(dialling, <sockaddr*>&file, length)


cdef int attempts_prepare(ConnectAttempts* dialling, const char* address) noexcept nogil:
    memset(dialling, 0, sizeof(ConnectAttempts))
    cdef int result = (add_unix_socket(dialling, address) if address_is_unix(address)
                       else add_host(dialling, address))
    if result < 0:
        free(dialling.attempts)
    return result
