"""unix: addresses, and the file that a listener keeps at one."""
from libc.errno cimport EADDRINUSE, EAGAIN, ECONNREFUSED, EINVAL, ENOENT, ENOTSOCK, errno
from libc.stdio cimport snprintf
from libc.string cimport memset, strcmp, strncmp, strrchr, strspn
from posix.fcntl cimport AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_CLOEXEC, O_DIRECTORY, O_RDONLY, open
from posix.stat cimport S_ISSOCK, fchmodat, lstat, struct_stat
from posix.unistd cimport getcwd, unlink, usleep

from pyx.base.errors cimport fail, fail_system
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.base.sockets cimport UNIX_PREFIX_LENGTH, socket_open
from pyx.includes.linux cimport (
    AF_UNIX, PATH_MAX, SOCK_CLOEXEC, SOCK_DGRAM, SOMAXCONN, bind, connect, listen, sockaddr, socket,
)


cdef extern from "<sys/file.h>" nogil:
    enum:
        LOCK_EX, LOCK_NB
    int flock(int descriptor, int operation)

cdef enum:
    # Any user may connect, as to a port. The key decides who gets in, and the folder who may try.
    FILE_MODE = 0o666
    LOCK_TRIES = 1000  # a millisecond apart


cdef int unix_socket_address(const char* address, sockaddr_un* out) noexcept nogil:
    cdef const char* path = address + UNIX_PREFIX_LENGTH
    cdef char folder[PATH_MAX]
    folder[0] = 0
    if path[0] != c'/' and getcwd(folder, sizeof(folder)) == NULL:
        return fail_system("cannot find the working directory, for '%s'", address)
    if strcmp(folder, "/") == 0:
        folder[0] = 0
    path += 2 if strncmp(path, "./", 2) == 0 else 0
    path += strspn(path, "/")
    if path[0] == 0:
        return fail(EINVAL, "'%s' names no file; write unix:/path", address)
    memset(out, 0, sizeof(sockaddr_un))
    out.sun_family = AF_UNIX
    cdef size_t length = snprintf(out.sun_path, sizeof(out.sun_path), "%s/%s", folder, path)
    if length >= sizeof(out.sun_path):
        return fail(EINVAL, "the path %s/%s has %zu bytes, and a socket's may have %zu; use a "
                    "shorter one, such as through a symbolic link to its folder", folder, path,
                    length, sizeof(out.sun_path) - 1)
    return sizeof(out.sun_family) + length + 1


cdef int lock_folder(const sockaddr_un* address) noexcept nogil:
    """Keeps two listeners that both find a stale file from removing each other's new one. Any user
    can hold this lock, so we go on without it after a second."""
    cdef sockaddr_un folder = address[0]
    strrchr(folder.sun_path, c'/')[1] = 0
    cdef int descriptor = descriptor_track(open(folder.sun_path,
                                                O_RDONLY | O_DIRECTORY | O_CLOEXEC))
    for _ in range(LOCK_TRIES):
        if flock(descriptor, LOCK_EX | LOCK_NB) == 0 or errno != EAGAIN:
            break
        usleep(1000)
    return descriptor


cdef int check_stale(const sockaddr_un* address) noexcept nogil:
    """Connects a datagram socket, which tells a live socket from a stale one unnoticed."""
    cdef int probe = descriptor_track(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0))
    cdef int result = 0
    if probe < 0:
        return fail_system("cannot listen on unix:%s", address.sun_path)
    if connect(probe, <const sockaddr*>address, sizeof(sockaddr_un)) == 0 or (
            errno != ECONNREFUSED and errno != ENOENT):
        result = fail(EADDRINUSE, "cannot listen on unix:%s: another program's socket is there; "
                      "stop that program, or choose another path", address.sun_path)
    descriptor_close(probe)
    return result


cdef int remove_stale(const sockaddr_un* address) noexcept nogil:
    cdef const char* path = &address.sun_path[0]
    cdef struct_stat status
    if lstat(path, &status) < 0:
        return 0
    if not S_ISSOCK(status.st_mode):
        return fail(ENOTSOCK, "cannot listen on unix:%s: something that is not a socket is there; "
                    "move it, or choose another path", path)
    cdef int result = check_stale(address)
    if result == 0 and unlink(path) < 0 and errno != ENOENT:
        return fail_system("cannot remove the stale socket %s", path)
    return result


cdef int bind_file(int descriptor, const sockaddr_un* address, int length) noexcept nogil:
    cdef int folder = lock_folder(address)
    cdef int result = remove_stale(address)
    if result == 0 and bind(descriptor, <const sockaddr*>address, length) < 0:
        result = fail_system("cannot listen on unix:%s", address.sun_path)
    descriptor_close(folder)
    return result


cdef int open_to_clients(int descriptor, const char* path, uint64_t* identity) noexcept nogil:
    cdef struct_stat status
    if (lstat(path, &status) == 0 and fchmodat(AT_FDCWD, path, FILE_MODE, AT_SYMLINK_NOFOLLOW) == 0
            and listen(descriptor, SOMAXCONN) == 0):
        identity[0], identity[1] = status.st_dev, status.st_ino
        return 0
    cdef int result = fail_system("cannot open unix:%s to clients", path)
    unlink(path)
    return result


cdef int unix_socket_listen(const char* text, uint64_t* identity) noexcept nogil:
    cdef sockaddr_un address
    cdef int length = unix_socket_address(text, &address)
    if length < 0:
        return length
    cdef int descriptor = socket_open(AF_UNIX)
    if descriptor < 0:
        return fail_system("cannot listen on %s", text)
    cdef int result = (bind_file(descriptor, &address, length)
                       or open_to_clients(descriptor, address.sun_path, identity))
    if result < 0:
        descriptor_close(descriptor)
    return result or descriptor


cdef void unix_socket_remove(const char* address, const uint64_t* identity) noexcept nogil:
    cdef const char* path = address + UNIX_PREFIX_LENGTH
    cdef struct_stat status
    if lstat(path, &status) == 0 and status.st_dev == identity[0] and status.st_ino == identity[1]:
        unlink(path)
