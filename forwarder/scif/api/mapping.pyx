"""scif_mmap. It gets the peer's pages from the peer's agent, whatever the link's transport."""
from libc.errno cimport ECONNREFUSED, ECONNRESET, EINVAL, ENOMEM, ENXIO, EOPNOTSUPP, EPERM
from libc.stdint cimport INT64_MAX, int64_t, uint64_t, uintptr_t
from posix.mman cimport PROT_READ, PROT_WRITE, munmap
from posix.types cimport off_t
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_MAP_FIXED, SCIF_PROT_WRITE
from forwarder.scif.api.dispatch cimport api_return, epd_call
from forwarder.scif.base.agent cimport agent_connect
from forwarder.scif.base.syscall cimport Caller, call_enter, call_leave
from forwarder.scif.common.stream cimport read_response, stream_init, stream_write, write_response
from forwarder.scif.core.endpoint cimport Endpoint, Window, endpoint_release
from forwarder.scif.core.table cimport table_find_key
from forwarder.scif.direct.windows cimport window_at
from forwarder.scif.memory.page_export cimport pages_export, pages_import
from forwarder.scif.memory.pages cimport Pages, pages_map_for_user
from forwarder.scif.request cimport MMAP, MMAP_KEY, request_of
from pyx.includes.linux cimport getpagesize, pthread_rwlock_rdlock, pthread_rwlock_unlock
from pyx.includes.users cimport peer_is_our_user


cdef int import_pages(int epd, off_t offset, size_t length, int protection,
                      Pages** pages) noexcept nogil:
    cdef Stream stream
    cdef Request req = request_of(MMAP_KEY, 0)
    cdef int result = epd_call(epd, &req)
    if result < 0:
        return result
    cdef int socket = agent_connect(req.values[2])
    if socket < 0:
        return -EOPNOTSUPP if socket == -ECONNREFUSED else socket
    req.opcode, req.remote, req.length, req.op = MMAP, offset, length, protection
    stream_init(&stream, NULL, socket)
    stream_write(&stream, &req, sizeof(req))
    result = read_response(&stream, &req) or pages_import(&stream, length, protection, pages)
    close(socket)
    return result


cdef public void* scif_mmap(void* address, size_t length, int protection, int flags, int epd,
                            off_t offset) noexcept nogil:
    cdef size_t page = getpagesize()
    cdef bint fixed = flags & SCIF_MAP_FIXED
    cdef Pages* pages = NULL
    if length == 0 or offset % page != 0 or (fixed and <uintptr_t>address % page != 0):
        return <void*><int64_t>api_return(epd, -EINVAL)
    if length > INT64_MAX:
        return <void*><int64_t>api_return(epd, -ENOMEM)
    cdef Caller caller = call_enter()
    cdef int64_t result = import_pages(epd, offset, (length + page - 1) // page * page, protection,
                                       &pages)
    if result == 0:
        result = pages_map_for_user(pages, <char*>address, fixed)
    return <void*>call_leave(result, caller)


cdef public int scif_munmap(void* address, size_t length) noexcept nogil:
    return munmap(address, length)


# The peer's side: exports our windows to a process that has their endpoint's key

cdef int send_windows(Endpoint* endpoint, const Request* req, Stream* stream) noexcept nogil:
    """With `stream` NULL it only checks the range."""
    cdef uint64_t done = 0, start, length
    cdef Window* window
    while done < req.length:
        window = window_at(endpoint, req.remote + done)
        if window == NULL:
            return -ENXIO
        if req.op & (PROT_READ | PROT_WRITE) & ~window.protection:
            return -EPERM
        start = req.remote + done - window.offset
        length = min(window.length - start, req.length - done)
        if stream != NULL:
            pages_export(stream, window.pages, start, length, done,
                         window.protection & SCIF_PROT_WRITE)
        done += length
    return 0


cdef void serve_mmap(Stream* stream, const Request* req) noexcept nogil:
    cdef Endpoint* endpoint = table_find_key(req.values)
    if endpoint == NULL:
        write_response(stream, req, -ECONNRESET)
        return
    pthread_rwlock_rdlock(&endpoint.window_lock)
    # A file holds more than one window, and whoever has it can write it.
    cdef int result = (send_windows(endpoint, req, NULL) if peer_is_our_user(stream.socket)
                       else -EOPNOTSUPP)
    write_response(stream, req, result)
    if result == 0:
        send_windows(endpoint, req, stream)
    pthread_rwlock_unlock(&endpoint.window_lock)
    endpoint_release(endpoint)
