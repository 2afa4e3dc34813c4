"""Lets only one process of this host be rank 0 under a job's name and address.

Two jobs that look alike would take each other's ranks. The reservation is an abstract Unix socket,
which is exclusive and ends with its process.
"""
from libc.errno cimport EADDRINUSE, errno
from libc.stdio cimport snprintf
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset, strlen
from posix.unistd cimport close, geteuid

from pyx.base.errors cimport fail, fail_memory, fail_system
from pyx.base.fork cimport current_generation, descriptor_close
from pyx.base.sockets cimport socket_open
from pyx.fused.compile.disk_cache cimport Digest, digest_add
from pyx.includes.linux cimport (
    AF_UNIX, SOCK_CLOEXEC, SOL_SOCKET, SOMAXCONN, SO_PEERCRED, accept4, bind, connect, getsockopt,
    listen, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, sockaddr, sockaddr_un,
    socklen_t, ucred,
)

cdef pthread_mutex_t lock
cdef Reservation* reservations  # a process may be rank 0 of several groups at one address


cdef int fail_duplicate() noexcept nogil:
    return fail(EADDRINUSE, "two jobs have a rank 0 here, and their ranks cannot be told apart; "
                "give each job its own MASTER_PORT, or its own address")


cdef int reserve(unsigned long name) noexcept nogil:
    """Returns the socket."""
    cdef sockaddr_un address
    cdef int result
    memset(&address, 0, sizeof(address))
    address.sun_family = AF_UNIX
    snprintf(&address.sun_path[1], sizeof(address.sun_path) - 1, "skiff-group/%lx", name)
    cdef int fd = socket_open(AF_UNIX)
    if (fd >= 0 and bind(fd, <sockaddr*>&address, sizeof(address)) == 0
            and listen(fd, SOMAXCONN) == 0):
        return fd
    if errno == EADDRINUSE:
        connect(fd, <sockaddr*>&address, sizeof(address))
        result = fail_duplicate()
    else:
        result = fail_system("rank 0 cannot reserve the name of its job")
    descriptor_close(fd)
    return result


cdef int add(unsigned long name, Reservation** added) noexcept nogil:
    global reservations
    cdef int fd = reserve(name)
    if fd < 0:
        return fd
    added[0] = <Reservation*>malloc(sizeof(Reservation))
    if added[0] == NULL:
        descriptor_close(fd)
        return fail_memory()
    added[0][0] = Reservation(reservations, name, current_generation(), fd, 1)
    reservations = added[0]
    return 0


cdef int reservation_take(const BootstrapInfo* info, Reservation** taken) noexcept nogil:
    cdef const char* location = <char*>info.file if info.file[0] else <char*>info.address
    cdef Digest digest
    cdef unsigned long name = 0, user = geteuid()
    if info.job == 0 and info.store.get != NULL:  # the program's own store tells its groups apart
        return 0
    memset(&digest, 0, sizeof(digest))
    cdef int result = digest_add(&digest, &info.job, sizeof(info.job))
    # Derived ports follow from the job's name alone, for all users and all of the host's addresses.
    if result == 0 and not info.first_host[0]:
        result = (digest_add(&digest, &user, sizeof(user))
                  or digest_add(&digest, location, strlen(location)))
    if result < 0:
        return result
    memcpy(&name, digest.bytes, sizeof(name))
    pthread_mutex_lock(&lock)
    cdef Reservation* held = reservations
    while held != NULL and (held.name != name or held.generation != current_generation()):
        held = held.next
    if held == NULL:
        result = add(name, taken)
    else:
        held.groups += 1
        taken[0] = held
    pthread_mutex_unlock(&lock)
    return result


cdef int reservation_check(const Reservation* reservation) noexcept nogil:
    cdef ucred peer
    cdef socklen_t size = sizeof(peer)
    cdef bint contested = False
    if reservation == NULL:
        return 0
    cdef int accepted = accept4(reservation.socket, NULL, NULL, SOCK_CLOEXEC)
    while accepted >= 0:
        contested |= (getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0
                      and peer.uid == geteuid())
        close(accepted)
        accepted = accept4(reservation.socket, NULL, NULL, SOCK_CLOEXEC)
    return fail_duplicate() if contested else 0


cdef void reservation_drop(Reservation* reservation) noexcept nogil:
    cdef Reservation** previous = &reservations
    if reservation == NULL:
        return
    pthread_mutex_lock(&lock)
    reservation.groups -= 1
    if reservation.groups == 0:
        while previous[0] != reservation:
            previous = &previous[0].next
        previous[0] = reservation.next
        descriptor_close(reservation.socket)
        free(reservation)
    pthread_mutex_unlock(&lock)
