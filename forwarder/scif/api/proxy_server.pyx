"""The fork proxy's server: runs the calls that other processes of this host make on our epds."""
from libc.errno cimport ECONNRESET, ENOMEM
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset
from posix.mman cimport PROT_READ, PROT_WRITE
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_PROT_WRITE, SCIF_RMA_SYNC
from forwarder.scif.api.dispatch cimport epd_call
from forwarder.scif.api.mapping cimport serve_mmap
from forwarder.scif.common.stream cimport (
    Stream, stream_flush, stream_init, stream_read, stream_write, stream_write_fd, write_response,
)
from forwarder.scif.core.endpoint cimport PROXIED, Endpoint, endpoint_release, message_lock
from forwarder.scif.core.table cimport table_close, table_find, table_lock, table_unlock
from forwarder.scif.memory.page_export cimport pages_import
from forwarder.scif.memory.pages cimport Pages, pages_unpin
from forwarder.scif.request cimport (
    ACCEPT, CONTINUED, LOCKED, MMAP, NO_WAIT, OPEN, PIECE_SIZE, PINNED, READ, RECV, REGISTER,
    SCALED, SEND, VADDR, WRITE, Request, Response, has_payload, response_length,
)
from pyx.includes.linux cimport (
    MSG_NOSIGNAL, POLLIN, SHUT_RDWR, poll, pollfd, pthread_mutex_t, pthread_mutex_timedlock,
    pthread_mutex_unlock, send, shutdown,
)
from pyx.includes.passing cimport take_descriptors
from pyx.includes.threads cimport thread_spawn

cdef enum:
    FIRST_REQUEST_MILLISECONDS = 30000
    REFUSAL_MILLISECONDS = 100
    LOCK_NANOSECONDS = 100_000_000
    SECOND = 1_000_000_000

cdef struct Proxy:
    Proxy* next  # the table's lock covers this and the descriptors
    int epd, accepted
    Endpoint* endpoint
    pthread_mutex_t* held_lock  # the endpoint's send or receive lock, or NULL
    Stream stream
    char buffer[PIECE_SIZE]

cdef Proxy* proxies


cdef int64_t register_imported(Proxy* proxy, Request* req) noexcept nogil:
    cdef Pages* pages = NULL
    cdef int protection = PROT_READ | (PROT_WRITE if req.op & SCIF_PROT_WRITE else 0)
    cdef int64_t result = pages_import(&proxy.stream, req.length, protection, &pages)
    if result < 0:
        return result
    req.options, req.local = PINNED, <uintptr_t>pages
    result = epd_call(proxy.epd, req)
    if req.options & PINNED:
        pages_unpin(pages)
    return result


cdef void close_epd(int* descriptor) noexcept nogil:
    cdef Endpoint* endpoint
    table_lock()
    cdef int epd = descriptor[0]
    descriptor[0] = -1
    table_unlock()
    if epd >= 0 and table_find(epd, True, &endpoint) == 0:
        table_close(endpoint, epd)
    elif epd >= 0:
        close(epd)


cdef bint lock_messages(Proxy* proxy, const Request* req) noexcept nogil:
    """The lock is kept until the client disconnects. After a timeout, a live client asks again."""
    cdef pthread_mutex_t* lock = message_lock(proxy.endpoint, req)
    cdef timespec until
    if proxy.held_lock == NULL:
        clock_gettime(CLOCK_REALTIME, &until)
        until.tv_nsec += LOCK_NANOSECONDS if req.flags else 0
        until = timespec(until.tv_sec + until.tv_nsec // SECOND, until.tv_nsec % SECOND)
        proxy.held_lock = lock if pthread_mutex_timedlock(lock, &until) == 0 else NULL
    return proxy.held_lock == lock


cdef int64_t serve(Proxy* proxy, Request* req, int64_t previous) noexcept nogil:
    cdef bint skipped = req.options & CONTINUED and previous < 0
    if req.opcode in (SEND, RECV) and not lock_messages(proxy, req):
        skipped, previous = True, 0
    req.options = req.options & (VADDR | SCALED) | NO_WAIT | LOCKED
    if req.opcode in (ACCEPT, SEND, RECV):
        req.flags = 0
    if req.opcode in (SEND, RECV) or req.options & VADDR:
        proxy.stream.broken |= req.length > PIECE_SIZE
        req.local = <uintptr_t>&proxy.buffer[0]
        req.flags |= SCIF_RMA_SYNC if req.opcode in (READ, WRITE) else 0
        if not stream_read(&proxy.stream, proxy.buffer, req.length if has_payload(req) else 0):
            return -ECONNRESET
    if skipped:
        return previous
    return register_imported(proxy, req) if req.opcode == REGISTER else epd_call(proxy.epd, req)


cdef void serve_calls(Proxy* proxy) noexcept nogil:
    cdef Request req
    cdef int64_t result = 0
    while stream_read(&proxy.stream, &req, sizeof(req)):
        result = serve(proxy, &req, result)
        write_response(&proxy.stream, &req, result)
        if req.options & VADDR:
            stream_write(&proxy.stream, proxy.buffer, response_length(&req, result))
        if req.opcode == ACCEPT and result == 0:
            proxy.accepted = req.values[1]
            stream_write_fd(&proxy.stream, "", 1, proxy.accepted)
            close_epd(&proxy.accepted)
    if proxy.held_lock != NULL:
        pthread_mutex_unlock(proxy.held_lock)


cdef bint read_first_request(Proxy* proxy, Request* req) noexcept nogil:
    cdef pollfd entry = pollfd(proxy.stream.socket, POLLIN, 0)
    if poll(&entry, 1, FIRST_REQUEST_MILLISECONDS) != 1:
        return False
    table_lock()  # so that no child inherits the epd unrecorded; the data is there, so it is quick
    cdef ssize_t length = take_descriptors(entry.fd, req, sizeof(Request), &proxy.epd, 1)
    table_unlock()
    return length == sizeof(Request)


cdef void proxy_end(Proxy* proxy) noexcept nogil:
    cdef Proxy** entry = &proxies
    close_epd(&proxy.epd)
    stream_flush(&proxy.stream)
    shutdown(proxy.stream.socket, SHUT_RDWR)
    table_lock()
    while entry[0] != proxy:
        entry = &entry[0].next
    entry[0] = proxy.next
    close(proxy.stream.socket)
    table_unlock()
    free(proxy)


cdef void* proxy_main(void* argument) noexcept nogil:
    cdef Proxy* proxy = <Proxy*>argument
    cdef Request req
    cdef bint valid = read_first_request(proxy, &req)
    if valid and req.opcode == MMAP:
        serve_mmap(&proxy.stream, &req)
    elif valid and req.opcode == OPEN and table_find(proxy.epd, True, &proxy.endpoint) == 0:
        if proxy.endpoint.route != PROXIED:
            serve_calls(proxy)
        endpoint_release(proxy.endpoint)
    proxy_end(proxy)
    return NULL


cdef void refuse(int socket) noexcept nogil:
    cdef pollfd entry = pollfd(socket, POLLIN, 0)
    cdef Response response
    memset(&response, 0, sizeof(response))
    response.result = -ENOMEM
    poll(&entry, 1, REFUSAL_MILLISECONDS)  # the client reads only if its request could be sent
    send(socket, &response, sizeof(response), MSG_NOSIGNAL)


cdef void proxy_start(int socket) noexcept nogil:
    global proxies
    cdef Proxy* proxy = <Proxy*>malloc(sizeof(Proxy))
    if proxy == NULL:
        refuse(socket)
        close(socket)
        return
    stream_init(&proxy.stream, NULL, socket)
    proxy.epd = proxy.accepted = -1
    proxy.held_lock = NULL
    table_lock()
    proxy.next, proxies = proxies, proxy
    table_unlock()
    if thread_spawn("scif-proxy", proxy_main, proxy) < 0:
        refuse(socket)
        proxy_end(proxy)


cdef void proxies_after_fork() noexcept nogil:
    global proxies
    while proxies != NULL:
        close(proxies.stream.socket)
        close(proxies.epd)
        close(proxies.accepted)
        proxies = proxies.next
