# Tells whether a peer runs as the same user as this process.
from libc.stdint cimport UINT32_MAX
from libc.stdio cimport FILE, fclose, fopen, fscanf
from posix.types cimport uid_t
from posix.unistd cimport geteuid

from pyx.includes.linux cimport SOL_SOCKET, SO_PEERCRED, getsockopt, socklen_t, ucred

cdef enum:
    OVERFLOW_UID = 65534
    # A flag in skiff_region.access. The memory is freed with the window, so a mapping that the peer
    # keeps afterwards exposes nothing else.
    REGION_IS_REMOTE_ALLOC = 1 << 16


cdef inline bint every_user_has_an_id() noexcept nogil:
    cdef unsigned long count = 0
    cdef FILE* ranges = fopen("/proc/self/uid_map", "re")
    if ranges == NULL:
        return False
    cdef bint is_whole = fscanf(ranges, "%*u %*u %lu", &count) == 1 and count == UINT32_MAX
    fclose(ranges)
    return is_whole


cdef inline bint is_our_user(uid_t user) noexcept nogil:
    """For an id from the kernel. In a user namespace, all unmapped users appear as OVERFLOW_UID."""
    return user == geteuid() and (user != OVERFLOW_UID or every_user_has_an_id())


cdef inline bint peer_is_our_user(int unix_socket) noexcept nogil:
    cdef ucred credentials
    cdef socklen_t length = sizeof(credentials)
    return (getsockopt(unix_socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) == 0
            and is_our_user(credentials.uid))
