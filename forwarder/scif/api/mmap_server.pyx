"""The other side of scif_mmap: exports our windows to a process that has their endpoint's key."""
from libc.errno cimport ECONNRESET, ENXIO, EOPNOTSUPP, EPERM
from libc.stdint cimport uint64_t
from posix.mman cimport PROT_READ, PROT_WRITE

from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.common.stream cimport write_response
from forwarder.scif.core.endpoint cimport Endpoint, Window, endpoint_release
from forwarder.scif.core.table cimport table_find_key
from forwarder.scif.direct.windows cimport window_at
from forwarder.scif.memory.page_export cimport pages_export
from pyx.includes.linux cimport pthread_rwlock_rdlock, pthread_rwlock_unlock
from pyx.includes.users cimport peer_is_our_user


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
