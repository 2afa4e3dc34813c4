"""Lists the socket addresses that a client tries, in the order of RFC 8305."""
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from pyx.engine.address cimport address_resolve
from pyx.engine.errors cimport fail_memory
from pyx.linux cimport addrinfo, freeaddrinfo


cdef int dialling_add(Dialling* dialling, const sockaddr* address, socklen_t length) noexcept nogil:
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


cdef void alternate_families(Dialling* dialling) noexcept nogil:
    """So that a family that is cut off delays the other by one attempt at most."""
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


cdef int dialling_prepare(Dialling* dialling, const char* address) noexcept nogil:
    cdef addrinfo* found
    memset(dialling, 0, sizeof(Dialling))
    cdef int result = address_resolve(address, &found)
    if result < 0:
        return result
    cdef const addrinfo* each = found
    while result == 0 and each != NULL:
        result = dialling_add(dialling, each.ai_addr, each.ai_addrlen)
        each = each.ai_next
    freeaddrinfo(found)
    if result < 0:
        free(dialling.attempts)
    else:
        alternate_families(dialling)
    return result
