"""scif_mmap. It gets the peer's pages from the peer's agent, whatever the link's transport."""
from libc.errno cimport ECONNREFUSED, EINVAL, ENOMEM, EOPNOTSUPP
from libc.stdint cimport INT64_MAX, int64_t, uintptr_t
from posix.mman cimport munmap
from posix.types cimport off_t
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_MAP_FIXED
from forwarder.scif.api.dispatch cimport api_return, epd_call
from forwarder.scif.base.agent cimport agent_connect
from forwarder.scif.base.syscall cimport Caller, call_enter, call_leave
from forwarder.scif.common.stream cimport Stream, read_response, stream_init, stream_write
from forwarder.scif.memory.page_export cimport pages_import
from forwarder.scif.memory.pages cimport Pages, pages_map_for_user
from forwarder.scif.request cimport MMAP, MMAP_KEY, Request, request_of
from pyx.includes.linux cimport getpagesize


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
