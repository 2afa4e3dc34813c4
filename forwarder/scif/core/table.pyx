"""This process's endpoints, by descriptor, and what fork and exit do to them."""
from libc.errno cimport EBADF, ENODEV, ENOMEM, ENOTTY
from libc.stdlib cimport atexit, realloc
from libc.string cimport memset
from posix.fcntl cimport F_GETFD, fcntl
from posix.unistd cimport close

from forwarder.scif.base.agent cimport agent_after_fork, agent_of, agent_watch
from forwarder.scif.base.ports cimport port_release
from forwarder.scif.base.readiness cimport readiness_epd_closed, readiness_open, socket_inode
from forwarder.scif.base.syscall cimport call_depth
from forwarder.scif.core.endpoint cimport PROXIED, endpoint_new, endpoint_release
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
cdef Endpoint* endpoints  # the list holds a reference to each
cdef Endpoint** by_epd
cdef int table_size
cdef pthread_once_t exit_once
cdef bint forking
cdef EndpointCallback close_endpoint, drain_endpoint


cdef void table_lock() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void table_unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef inline Endpoint* retain(Endpoint* endpoint) noexcept nogil:
    if endpoint != NULL:
        atomic_add(&endpoint.references, 1)
    return endpoint


cdef bint grow_table(int epd) noexcept nogil:
    global by_epd, table_size
    cdef int size = 2 * epd + 16
    if epd < table_size:
        return True
    cdef Endpoint** grown = <Endpoint**>realloc(by_epd, size * sizeof(Endpoint*))
    if grown != NULL:
        memset(grown + table_size, 0, (size - table_size) * sizeof(Endpoint*))
        by_epd, table_size = grown, size
    return grown != NULL


cdef void list_add(Endpoint* endpoint) noexcept nogil:
    global endpoints
    endpoint.next, endpoints = endpoints, endpoint


cdef Endpoint* find_by_inode(uint64_t inode) noexcept nogil:
    cdef Endpoint* endpoint = endpoints
    while endpoint != NULL and (endpoint.readiness.inode != inode or endpoint.closing):
        endpoint = endpoint.next
    return endpoint


cdef bint has_descriptor(const Endpoint* endpoint) noexcept nogil:
    cdef int epd
    for epd in range(table_size):
        if by_epd[epd] == endpoint:
            return True
    return False


cdef Endpoint* take_if_closed(Endpoint* endpoint) noexcept nogil:
    """Returns the endpoint if this was its last close here. Pass the result to close_and_unlist."""
    cdef int epd
    if endpoint == NULL or endpoint.closing:
        return NULL
    if (has_descriptor(endpoint) if endpoint.route == PROXIED
            else not readiness_epd_closed(&endpoint.readiness)):
        return NULL
    endpoint.closing = True
    for epd in range(table_size):
        if by_epd[epd] == endpoint:
            by_epd[epd] = NULL
    return endpoint


cdef void* close_and_unlist(void* closing) noexcept nogil:
    # It stays listed meanwhile, so that exit waits for its last messages.
    cdef Endpoint* endpoint = <Endpoint*>closing
    cdef Endpoint** entry = &endpoints
    if endpoint == NULL:
        return NULL
    close_endpoint(endpoint)
    table_lock()
    while entry[0] != endpoint:
        entry = &entry[0].next
    entry[0] = endpoint.next
    table_unlock()
    endpoint_release(endpoint)
    return NULL


cdef Endpoint* assign_descriptor(int epd, Endpoint* endpoint) noexcept nogil:
    """Returns the endpoint that had the number before, if it must now be closed."""
    if not 0 <= epd < table_size or by_epd[epd] == endpoint:
        return NULL
    previous, by_epd[epd] = by_epd[epd], endpoint
    return take_if_closed(previous)


cdef int table_open(Route route, Endpoint** opened) noexcept nogil:
    cdef Endpoint* displaced = NULL
    cdef Endpoint* endpoint = endpoint_new(route)
    if endpoint == NULL:
        return -ENOMEM
    table_lock()
    cdef int epd = readiness_open(&endpoint.readiness)
    cdef int result = epd
    if epd >= 0:
        result = agent_watch(&endpoint.readiness) if grow_table(epd) else -ENOMEM
    if result == 0:
        list_add(retain(endpoint))
        displaced = assign_descriptor(epd, endpoint)
    elif epd >= 0:
        close(epd)
    table_unlock()
    close_and_unlist(displaced)
    if result < 0:
        endpoint_release(endpoint)
        return result
    opened[0] = endpoint
    return epd


cdef int identify(int epd, Endpoint** found) noexcept nogil:
    """For a number that is new to us: a duplicate, or an epd that came from another process."""
    cdef uint64_t inode = socket_inode(epd)
    cdef uint64_t owner = agent_of(epd) if inode else 0
    table_lock()
    cdef Endpoint* endpoint = find_by_inode(inode) if inode else NULL
    if endpoint == NULL and owner and grow_table(epd):
        endpoint = endpoint_new(PROXIED)
        if endpoint != NULL:
            endpoint.readiness.inode, endpoint.owner = inode, owner
            list_add(endpoint)
    if endpoint != NULL:
        grow_table(epd)
    cdef Endpoint* displaced = assign_descriptor(epd, endpoint)
    found[0] = retain(endpoint)
    table_unlock()
    close_and_unlist(displaced)
    if endpoint != NULL:
        return 0
    if owner:
        return -ENOMEM
    return -EBADF if fcntl(epd, F_GETFD) < 0 else -ENOTTY


cdef int table_find(int epd, bint verified, Endpoint** found) noexcept nogil:
    table_lock()
    cdef Endpoint* endpoint = retain(by_epd[epd] if 0 <= epd < table_size else NULL)
    table_unlock()
    if endpoint == NULL:
        return identify(epd, found)
    if verified and socket_inode(epd) != endpoint.readiness.inode:
        endpoint_release(endpoint)
        return identify(epd, found)
    found[0] = endpoint
    return 0


cdef Endpoint* table_find_shm(int epd) noexcept nogil:
    cdef Endpoint* endpoint = by_epd[epd] if 0 <= epd < table_size else NULL
    return endpoint if endpoint != NULL and endpoint.is_shm else NULL


cdef Endpoint* table_find_key(const uint64_t* key) noexcept nogil:
    table_lock()
    cdef Endpoint* endpoint = endpoints
    while endpoint != NULL and not (
            atomic_get(&endpoint.connected) and endpoint.key[1]
            and (endpoint.key[0] ^ key[0]) | (endpoint.key[1] ^ key[1]) == 0):
        endpoint = endpoint.next
    retain(endpoint)
    table_unlock()
    return endpoint


cdef int table_close(Endpoint* endpoint, int epd) noexcept nogil:
    # Under one lock, so that the agent cannot take the endpoint and close it after we return.
    table_lock()
    close(epd)
    if epd < table_size and by_epd[epd] == endpoint:
        by_epd[epd] = NULL
    cdef Endpoint* closing = take_if_closed(endpoint)
    table_unlock()
    close_and_unlist(closing)
    cdef int result = -ENODEV if closing != NULL and closing.still_exposed else 0
    endpoint_release(endpoint)
    return result


cdef void table_reap(uint64_t inode) noexcept nogil:
    table_lock()
    cdef Endpoint* closing = take_if_closed(find_by_inode(inode))
    table_unlock()
    if closing != NULL and thread_spawn("scif-close", close_and_unlist, closing) < 0:
        close_and_unlist(closing)


cdef void before_fork() noexcept nogil:
    table_lock()
    atomic_set(&forking, True)


cdef void after_fork() noexcept nogil:
    atomic_set(&forking, False)
    table_unlock()


cdef void table_wait_for_fork() noexcept nogil:
    if atomic_get(&forking):
        table_lock()
        table_unlock()


cdef void in_child() noexcept nogil:
    """Forgets the parent's endpoints. The first call on an inherited epd makes a proxied one."""
    global endpoints
    while endpoints != NULL:
        port_release(&endpoints.port)
        if endpoints.readiness.control >= 0:
            close(endpoints.readiness.control)
        endpoints = endpoints.next
    if table_size > 0:
        memset(by_epd, 0, table_size * sizeof(Endpoint*))
    agent_after_fork()
    after_fork()


cdef void table_init(EndpointCallback on_close, EndpointCallback on_exit) noexcept nogil:
    global close_endpoint, drain_endpoint
    close_endpoint, drain_endpoint = on_close, on_exit
    pthread_atfork(before_fork, after_fork, in_child)


cdef Endpoint* next_by_inode(uint64_t inode) noexcept nogil:
    """Iterates by falling inode, which stays correct while endpoints are added and removed."""
    table_lock()
    cdef Endpoint* chosen = NULL
    cdef Endpoint* endpoint = endpoints
    while endpoint != NULL:
        if endpoint.readiness.inode < inode and (
                chosen == NULL or endpoint.readiness.inode > chosen.readiness.inode):
            chosen = endpoint
        endpoint = endpoint.next
    retain(chosen)
    table_unlock()
    return chosen


cdef void flush_all() noexcept nogil:
    # The endpoints stay open, so that threads blocked on them do not wake in a dying process.
    cdef uint64_t inode
    # A signal handler is exiting, and the interrupted call may hold locks. The engine flushes then.
    if call_depth:
        return
    cdef Endpoint* endpoint = next_by_inode(<uint64_t>-1)
    while endpoint != NULL:
        drain_endpoint(endpoint)
        inode = endpoint.readiness.inode
        endpoint_release(endpoint)
        endpoint = next_by_inode(inode)
    (&has_flushed)[0] = True


cdef void table_flush_again() noexcept nogil:
    if has_flushed:
        (&has_flushed)[0] = atexit(flush_all) != 0


cdef void install_exit_handler() noexcept nogil:
    atexit(flush_all)


cdef void flush_at_exit() noexcept nogil:
    pthread_once(&exit_once, install_exit_handler)
