"""The life of an endpoint, and the table that finds one by its descriptor."""
from libc.errno cimport EBADF, ECONNRESET, ENOMEM, ENOTCONN, ENOTTY, errno
from libc.stdint cimport int64_t
from libc.stdlib cimport atexit, calloc, free, realloc
from libc.string cimport memset
from posix.fcntl cimport F_GETFD, fcntl
from posix.unistd cimport close

from forwarder.scif.calls cimport conclude, translate
from forwarder.scif.fences cimport drain, marks_clear
from forwarder.scif.forks cimport guard_pages_across_fork
from forwarder.scif.nodes cimport load_settings, port_release
from forwarder.scif.readiness cimport (
    readiness_close, readiness_open, readiness_owns, readiness_show,
)
from forwarder.scif.windows cimport windows_clear, windows_init
from pyx.api cimport (
    SKIFF_FOREVER, skiff_close, skiff_fence, skiff_listener_close, skiff_listener_shutdown,
    skiff_settings, skiff_settings_free, skiff_shutdown, skiff_unwatch,
)
from pyx.atomic cimport atomic_add, atomic_get
from pyx.linux cimport (
    POLLHUP, pthread_atfork, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
    pthread_once, pthread_once_t,
)


cdef pthread_mutex_t table_lock
cdef Endpoint** table
cdef int table_size
cdef pthread_once_t fork_once, exit_once


cdef void lock_table() noexcept nogil:
    pthread_mutex_lock(&table_lock)


cdef void unlock_table() noexcept nogil:
    pthread_mutex_unlock(&table_lock)


cdef Endpoint* endpoint_find(int epd) noexcept nogil:
    lock_table()
    cdef Endpoint* endpoint = table[epd] if 0 <= epd < table_size else NULL
    if endpoint != NULL:
        atomic_add(&endpoint.references, 1)
    unlock_table()
    return endpoint


cdef void endpoint_release(Endpoint* endpoint) noexcept nogil:
    if atomic_add(&endpoint.references, -1) > 0:
        return
    if not endpoint.inherited:
        marks_clear(endpoint)
        if endpoint.link != NULL:
            skiff_close(endpoint.link)
        if endpoint.listener != NULL:
            skiff_listener_close(endpoint.listener)
        readiness_close(&endpoint.readiness)
    if endpoint.settings != NULL:
        skiff_settings_free(endpoint.settings)
    free(endpoint)


cdef int not_an_endpoint(int epd) noexcept nogil:
    return -EBADF if fcntl(epd, F_GETFD) < 0 else -ENOTTY


cdef bint call_begin(Call* call, int epd) noexcept nogil:
    call.saved_errno = errno
    call.endpoint = endpoint_find(epd)
    if call.endpoint == NULL:
        conclude(not_an_endpoint(epd), 0)
    elif call.endpoint.inherited:
        call_end(call, -EBADF)
    else:
        return True
    return False


cdef int64_t call_end(Call* call, int64_t result) noexcept nogil:
    endpoint_release(call.endpoint)
    return conclude(result, call.saved_errno)


cdef int check_connected(Endpoint* endpoint) noexcept nogil:
    if not atomic_get(&endpoint.linked):
        return -ENOTCONN
    if atomic_get(&endpoint.ended):  # any call on the link now fails at once with the reason
        return translate(skiff_fence(endpoint.link)) or -ECONNRESET
    return 0


cdef int endpoint_create(Endpoint** created) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>calloc(1, sizeof(Endpoint))
    if endpoint == NULL:
        return -ENOMEM
    cdef int epd = readiness_open(&endpoint.readiness)
    if epd < 0:
        free(endpoint)
        return epd
    endpoint.references = 1
    endpoint.port.socket = endpoint.port.claim = -1
    windows_init(endpoint)
    created[0] = endpoint
    return epd


cdef void retire(Endpoint* endpoint) noexcept nogil:
    """Ends an endpoint that has left the table, and every wait on it."""
    if not endpoint.inherited:
        pthread_mutex_lock(&endpoint.lock)
        endpoint.phase = CLOSED  # from here on no other thread changes what the lock covers
        pthread_mutex_unlock(&endpoint.lock)
        if endpoint.watcher != NULL:
            skiff_unwatch(endpoint.watcher)
        if endpoint.listener != NULL:
            skiff_listener_shutdown(endpoint.listener)
        if endpoint.link != NULL:
            drain(endpoint)
            skiff_shutdown(endpoint.link, SKIFF_FOREVER)
        windows_clear(endpoint)
        port_release(&endpoint.port)
        readiness_show(&endpoint.readiness, POLLHUP)
    endpoint_release(endpoint)


cdef void endpoint_discard(Endpoint* endpoint, int epd) noexcept nogil:
    close(epd)  # first, so that a thread woken by the rest gets EBADF if it tries again
    retire(endpoint)


cdef int endpoint_publish(Endpoint* endpoint, int epd) noexcept nogil:
    global table, table_size
    cdef Endpoint** grown
    cdef int size = 2 * epd + 16
    lock_table()
    if epd >= table_size:
        grown = <Endpoint**>realloc(table, size * sizeof(Endpoint*))
        if grown == NULL:
            unlock_table()
            endpoint_discard(endpoint, epd)
            return -ENOMEM
        memset(grown + table_size, 0, (size - table_size) * sizeof(Endpoint*))
        table = grown
        table_size = size
    cdef Endpoint* abandoned = table[epd]  # its descriptor went to close, not to scif_close
    table[epd] = endpoint
    unlock_table()
    if abandoned != NULL:
        retire(abandoned)
    return epd


cdef void disown_all() noexcept nogil:
    """In a forked child. The parent's ports must not stay taken for as long as we live."""
    cdef int epd
    for epd in range(table_size):
        if table[epd] != NULL:
            table[epd].inherited = True
            port_release(&table[epd].port)
            readiness_close(&table[epd].readiness)
    unlock_table()


cdef void install_fork_handlers() noexcept nogil:
    guard_pages_across_fork()
    pthread_atfork(lock_table, unlock_table, disown_all)


cdef void flush_all() noexcept nogil:
    # The endpoints stay open, so that threads blocked on them do not wake in a dying process.
    cdef Endpoint* endpoint
    cdef int epd
    for epd in range(atomic_get(&table_size)):
        endpoint = endpoint_find(epd)
        if endpoint != NULL:
            if not endpoint.inherited:
                drain(endpoint)
            endpoint_release(endpoint)


cdef void install_exit_handler() noexcept nogil:
    atexit(flush_all)


cdef void flush_at_exit() noexcept nogil:
    pthread_once(&exit_once, install_exit_handler)


cdef public int scif_open() noexcept nogil:
    cdef int saved = errno
    cdef skiff_settings* settings
    cdef Endpoint* endpoint = NULL
    pthread_once(&fork_once, install_fork_handlers)
    cdef int result = load_settings(&settings)
    if result < 0:
        return conclude(result, saved)
    result = endpoint_create(&endpoint)
    if result < 0:
        skiff_settings_free(settings)
        return conclude(result, saved)
    endpoint.settings = settings
    return conclude(endpoint_publish(endpoint, result), saved)


cdef public int scif_close(int epd) noexcept nogil:
    cdef int saved = errno
    lock_table()
    cdef Endpoint* endpoint = table[epd] if 0 <= epd < table_size else NULL
    if endpoint != NULL:
        table[epd] = NULL
    unlock_table()
    if endpoint == NULL:
        return conclude(not_an_endpoint(epd), saved)
    if not endpoint.inherited and not readiness_owns(&endpoint.readiness, epd):
        retire(endpoint)  # the number now belongs to another file, or to none
        return conclude(not_an_endpoint(epd), saved)
    endpoint_discard(endpoint, epd)
    return conclude(0, saved)


cdef public int scif_get_fd(int epd) noexcept nogil:
    return epd
