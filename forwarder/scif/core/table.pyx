"""This process's endpoints, by descriptor, and what fork and exit do to them."""
from libc.errno cimport EBADF, ENODEV, ENOMEM, ENOTTY
from libc.stdint cimport uint64_t
from libc.stdlib cimport atexit, realloc
from libc.string cimport memset
from posix.fcntl cimport F_GETFD, fcntl
from posix.unistd cimport close

from forwarder.scif.base.agent cimport keeper_after_fork, keeper_of, keeper_watch
from forwarder.scif.base.ports cimport port_release
from forwarder.scif.base.readiness cimport readiness_is_abandoned, readiness_open, socket_inode
from forwarder.scif.base.syscall cimport calls_under_way
from forwarder.scif.core.endpoint cimport RELAYED, endpoint_new, endpoint_release
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport (
    pthread_atfork, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, pthread_once,
    pthread_once_t,
)
from pyx.includes.threads cimport thread_spawn


cdef extern from * nogil:
    """
    static __thread int has_flushed;
    """
    int has_flushed

cdef pthread_mutex_t lock
cdef Endpoint* newest  # the list holds a reference to each
cdef Endpoint** by_number
cdef int numbers
cdef pthread_once_t exit_once
cdef bint forking
cdef EndpointCallback close_endpoint, drain_endpoint


cdef void table_lock() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void table_unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef inline Endpoint* hold(Endpoint* endpoint) noexcept nogil:
    if endpoint != NULL:
        atomic_add(&endpoint.references, 1)
    return endpoint


cdef bint has_room_for(int epd) noexcept nogil:
    global by_number, numbers
    cdef int size = 2 * epd + 16
    if epd < numbers:
        return True
    cdef Endpoint** grown = <Endpoint**>realloc(by_number, size * sizeof(Endpoint*))
    if grown != NULL:
        memset(grown + numbers, 0, (size - numbers) * sizeof(Endpoint*))
        by_number, numbers = grown, size
    return grown != NULL


cdef void enlist(Endpoint* endpoint) noexcept nogil:
    global newest
    endpoint.next, newest = newest, endpoint


cdef Endpoint* listed(uint64_t inode) noexcept nogil:
    cdef Endpoint* endpoint = newest
    while endpoint != NULL and (endpoint.readiness.inode != inode or endpoint.leaving):
        endpoint = endpoint.next
    return endpoint


cdef bint has_number(const Endpoint* endpoint) noexcept nogil:
    cdef int epd
    for epd in range(numbers):
        if by_number[epd] == endpoint:
            return True
    return False


cdef Endpoint* leaver(Endpoint* endpoint) noexcept nogil:
    """The endpoint, if this process is now done with it. The caller must then retire it."""
    cdef int epd
    if endpoint == NULL or endpoint.leaving:
        return NULL
    if (has_number(endpoint) if endpoint.way == RELAYED
            else not readiness_is_abandoned(&endpoint.readiness)):
        return NULL
    endpoint.leaving = True
    for epd in range(numbers):
        if by_number[epd] == endpoint:
            by_number[epd] = NULL
    return endpoint


cdef void* retire(void* leaving) noexcept nogil:
    # It stays listed meanwhile, so that exit waits for its last messages.
    cdef Endpoint* endpoint = <Endpoint*>leaving
    cdef Endpoint** link = &newest
    if endpoint == NULL:
        return NULL
    close_endpoint(endpoint)
    table_lock()
    while link[0] != endpoint:
        link = &link[0].next
    link[0] = endpoint.next
    table_unlock()
    endpoint_release(endpoint)
    return NULL


cdef Endpoint* renumber(int epd, Endpoint* endpoint) noexcept nogil:
    """Returns the one that had the number, if it must now be retired."""
    if not 0 <= epd < numbers or by_number[epd] == endpoint:
        return NULL
    previous, by_number[epd] = by_number[epd], endpoint
    return leaver(previous)


cdef int table_open(Way way, Endpoint** opened) noexcept nogil:
    cdef Endpoint* displaced = NULL
    cdef Endpoint* endpoint = endpoint_new(way)
    if endpoint == NULL:
        return -ENOMEM
    table_lock()
    cdef int epd = readiness_open(&endpoint.readiness)
    cdef int result = epd
    if epd >= 0:
        result = keeper_watch(&endpoint.readiness) if has_room_for(epd) else -ENOMEM
    if result == 0:
        enlist(hold(endpoint))
        displaced = renumber(epd, endpoint)
    elif epd >= 0:
        close(epd)
    table_unlock()
    retire(displaced)
    if result < 0:
        endpoint_release(endpoint)
        return result
    opened[0] = endpoint
    return epd


cdef int identify(int epd, Endpoint** found) noexcept nogil:
    """For a number that is new to us: a duplicate, or an epd that came from another process."""
    cdef uint64_t inode = socket_inode(epd)
    cdef uint64_t owner = keeper_of(epd) if inode else 0
    table_lock()
    cdef Endpoint* endpoint = listed(inode) if inode else NULL
    if endpoint == NULL and owner and has_room_for(epd):
        endpoint = endpoint_new(RELAYED)
        if endpoint != NULL:
            endpoint.readiness.inode, endpoint.owner = inode, owner
            enlist(endpoint)
    if endpoint != NULL:
        has_room_for(epd)
    cdef Endpoint* displaced = renumber(epd, endpoint)
    found[0] = hold(endpoint)
    table_unlock()
    retire(displaced)
    if endpoint != NULL:
        return 0
    if owner:
        return -ENOMEM
    return -EBADF if fcntl(epd, F_GETFD) < 0 else -ENOTTY


cdef int table_find(int epd, bint verified, Endpoint** found) noexcept nogil:
    table_lock()
    cdef Endpoint* endpoint = hold(by_number[epd] if 0 <= epd < numbers else NULL)
    table_unlock()
    if endpoint == NULL:
        return identify(epd, found)
    if verified and socket_inode(epd) != endpoint.readiness.inode:
        endpoint_release(endpoint)
        return identify(epd, found)
    found[0] = endpoint
    return 0


cdef Endpoint* table_peek(int epd) noexcept nogil:
    cdef Endpoint* endpoint = by_number[epd] if 0 <= epd < numbers else NULL
    return endpoint if endpoint != NULL and endpoint.instant else NULL


cdef Endpoint* table_find_key(const uint64_t* key) noexcept nogil:
    table_lock()
    cdef Endpoint* endpoint = newest
    while endpoint != NULL and not (
            atomic_get(&endpoint.linked) and endpoint.key[1]
            and (endpoint.key[0] ^ key[0]) | (endpoint.key[1] ^ key[1]) == 0):
        endpoint = endpoint.next
    hold(endpoint)
    table_unlock()
    return endpoint


cdef int table_close(Endpoint* endpoint, int epd) noexcept nogil:
    # In one step, so that the keeper cannot take the endpoint and end it after we have returned.
    table_lock()
    close(epd)
    if epd < numbers and by_number[epd] == endpoint:
        by_number[epd] = NULL
    cdef Endpoint* leaving = leaver(endpoint)
    table_unlock()
    retire(leaving)
    cdef int result = -ENODEV if leaving != NULL and leaving.left_exposed else 0
    endpoint_release(endpoint)
    return result


cdef void table_reap(uint64_t inode) noexcept nogil:
    table_lock()
    cdef Endpoint* leaving = leaver(listed(inode))
    table_unlock()
    if leaving != NULL and thread_spawn("scif-close", retire, leaving) < 0:
        retire(leaving)


cdef void before_fork() noexcept nogil:
    table_lock()
    atomic_set(&forking, True)


cdef void after_fork() noexcept nogil:
    atomic_set(&forking, False)
    table_unlock()


cdef void table_await_fork() noexcept nogil:
    if atomic_get(&forking):
        table_lock()
        table_unlock()


cdef void disown_all() noexcept nogil:
    """In a forked child, which meets each inherited epd afresh."""
    global newest
    while newest != NULL:
        port_release(&newest.port)
        if newest.readiness.control >= 0:
            close(newest.readiness.control)
        newest = newest.next
    if numbers > 0:
        memset(by_number, 0, numbers * sizeof(Endpoint*))
    keeper_after_fork()
    after_fork()


cdef void table_init(EndpointCallback on_close, EndpointCallback on_exit) noexcept nogil:
    global close_endpoint, drain_endpoint
    close_endpoint, drain_endpoint = on_close, on_exit
    pthread_atfork(before_fork, after_fork, disown_all)


cdef Endpoint* next_below(uint64_t inode) noexcept nogil:
    """Goes through the endpoints by falling inode, which others' coming and going cannot upset."""
    table_lock()
    cdef Endpoint* chosen = NULL
    cdef Endpoint* endpoint = newest
    while endpoint != NULL:
        if endpoint.readiness.inode < inode and (
                chosen == NULL or endpoint.readiness.inode > chosen.readiness.inode):
            chosen = endpoint
        endpoint = endpoint.next
    hold(chosen)
    table_unlock()
    return chosen


cdef void flush_all() noexcept nogil:
    # The endpoints stay open, so that threads blocked on them do not wake in a dying process.
    cdef uint64_t inode
    # A signal handler is exiting, and the interrupted call may hold locks. The engine flushes then.
    if calls_under_way:
        return
    cdef Endpoint* endpoint = next_below(<uint64_t>-1)
    while endpoint != NULL:
        drain_endpoint(endpoint)
        inode = endpoint.readiness.inode
        endpoint_release(endpoint)
        endpoint = next_below(inode)
    (&has_flushed)[0] = True


cdef void table_flush_again() noexcept nogil:
    if has_flushed:
        (&has_flushed)[0] = atexit(flush_all) != 0


cdef void install_exit_handler() noexcept nogil:
    atexit(flush_all)


cdef void flush_at_exit() noexcept nogil:
    pthread_once(&exit_once, install_exit_handler)
