"""How the other ranks find rank 0."""
from libc.errno cimport ECONNREFUSED, ECONNRESET, EHOSTUNREACH, ENOENT, ETIMEDOUT
from libc.stdio cimport rename, snprintf
from libc.stdlib cimport free
from libc.string cimport strncmp, strrchr, strspn
from posix.fcntl cimport O_CLOEXEC, O_RDONLY
from posix.unistd cimport close, unlink, usleep

from pyx.api cimport skiff_connect_wait, skiff_listener_address, skiff_listener_close
from pyx.engine.address cimport address_check, address_resolve
from pyx.engine.errors cimport fail, fail_system, last_error
from pyx.engine.wire cimport ADDRESS_TEXT
from pyx.fused.files cimport AT_FDCWD, file_read_whole, file_write_whole, folders_make_above, openat
from pyx.fused.group.model cimport FOR_CONTROL, WORD_TEXT
from pyx.fused.group.patience cimport goes_on, slice_of
from pyx.fused.group.words cimport group_dial, group_listen, link_drop
from pyx.linux cimport AF_INET6, PATH_MAX, addrinfo, freeaddrinfo
from pyx.memory.kind cimport Bytes

cdef enum:
    SHORTEST_PAUSE = 2000  # microseconds
    LONGEST_PAUSE = 200000


cdef size_t host_length(const char* address) noexcept nogil:
    cdef const char* colon = strrchr(address, c':')
    return colon - address if colon != NULL else 0


cdef inline bint starts_with(const char* text, const char* start, size_t length) noexcept nogil:
    return strncmp(text, start, length) == 0


cdef bint is_wildcard(const char* address) noexcept nogil:
    return starts_with(address, "0.0.0.0:", 8) or starts_with(address, "[::]:", 5)


cdef bint is_loopback(const char* address) noexcept nogil:
    return (starts_with(address, "127.", 4) or starts_with(address, "[::1]:", 6)
            or starts_with(address, "[::ffff:127.", 12))


cdef int choose_interfaces(const char* address, char* chosen) noexcept nogil:
    """All of them for a host's name, which the host itself may resolve to a loopback address."""
    cdef size_t length = host_length(address)
    cdef addrinfo* found
    if (address[0] == c'[' or strspn(address, "0123456789.") >= length
            or starts_with(address, "localhost:", 10)):
        snprintf(chosen, ADDRESS_TEXT, "%s", address)
        return 0
    cdef int result = address_resolve(address, &found)
    if result < 0:
        return result
    cdef const addrinfo* each = found
    while each != NULL and each.ai_family != AF_INET6:
        each = each.ai_next
    snprintf(chosen, ADDRESS_TEXT, "0.0.0.0%s" if each == NULL else "[::]%s", address + length)
    freeaddrinfo(found)
    return 0


cdef int publish(Seat* seat, const char* bound) noexcept nogil:
    cdef char text[ADDRESS_TEXT]
    cdef char draft[PATH_MAX + 8]
    cdef int length = snprintf(text, sizeof(text), "%.*s%s", <int>host_length(seat.address),
                               seat.address, bound + host_length(bound))
    snprintf(draft, sizeof(draft), "%s.new", seat.file)
    unlink(draft)
    if (folders_make_above(draft) < 0 or file_write_whole(AT_FDCWD, draft, text, length) < 0
            or rename(draft, seat.file) < 0):
        return fail_system("set group_folder or group_address: cannot write %s", seat.file)
    return 0


cdef int door_open(const Group* group, Seat* seat, skiff_listener** door) noexcept nogil:
    cdef char address[ADDRESS_TEXT]
    cdef int result = (address_check(seat.address) or choose_interfaces(seat.address, address)
                       or group_listen(group, address, door))
    if result < 0 and seat.job:
        return fail(-result, "%s, through the group_address setting", last_error())
    return result or (publish(seat, skiff_listener_address(door[0])) if seat.file[0] else 0)


cdef void door_close(const Seat* seat, skiff_listener* door) noexcept nogil:
    if seat.file[0]:
        unlink(seat.file)
    skiff_listener_close(door)


cdef int read_address(Seat* seat) noexcept nogil:
    cdef Bytes content
    cdef char* slash = strrchr(seat.file, c'/')
    slash[0] = 0  # Opening the folder makes NFS forget that the file was missing.
    cdef int folder = openat(AT_FDCWD, seat.file, O_RDONLY | O_CLOEXEC)
    slash[0] = c'/'
    cdef bint found = folder >= 0 and file_read_whole(folder, slash + 1, &content) == 0
    if folder >= 0:
        close(folder)
    if not found:
        return fail(ENOENT, "it has not written %s. If the machines do not share that folder, set "
                    "group_address", seat.file)
    snprintf(seat.address, ADDRESS_TEXT, "%s", <char*>content.data)
    free(<void*>content.data)
    return 0


cdef int try_once(const Patience* patience, Seat* seat, skiff_endpoint** link) noexcept nogil:
    cdef int result = ((read_address(seat) if seat.file[0] else 0)
                       or group_dial(patience.group, seat.address, FOR_CONTROL, link))
    if result < 0:
        return result
    result = skiff_connect_wait(link[0], slice_of(patience))
    while goes_on(patience, &result):
        result = skiff_connect_wait(link[0], slice_of(patience))
    if result < 0:
        link_drop(link[0])
        link[0] = NULL
    return result


cdef int door_reach(const Patience* patience, Seat* seat, skiff_endpoint** link) noexcept nogil:
    cdef char obstacle[WORD_TEXT]
    cdef int pause = SHORTEST_PAUSE
    cdef int result = try_once(patience, seat, link)
    while result in (-ENOENT, -ECONNREFUSED, -ECONNRESET, -EHOSTUNREACH):
        snprintf(obstacle, sizeof(obstacle), "%.*s", WORD_TEXT - 1, last_error())
        usleep(pause)
        pause, result = min(2 * pause, <int>LONGEST_PAUSE), -ETIMEDOUT
        if not goes_on(patience, &result):
            return fail(-result, "%s while waiting for rank 0: %s", last_error(), obstacle)
        result = try_once(patience, seat, link)
    return fail(-result, "cannot reach rank 0: %s", last_error()) if result < 0 else 0
