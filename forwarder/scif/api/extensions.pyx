"""The functions of skiff_scif.h. Each turns its arguments into a Request."""
from libc.errno cimport EFAULT, EINVAL, EOPNOTSUPP
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy
from posix.types cimport off_t

from forwarder.scif.api.dispatch cimport api_call, api_return
from forwarder.scif.base.checks cimport element_size
from forwarder.scif.base.syscall cimport Caller, call_enter, call_leave
from forwarder.scif.core.endpoint cimport DIRECT, Endpoint, check_connected, endpoint_release
from forwarder.scif.core.table cimport table_find
from forwarder.scif.request cimport (
    COMPARE_SWAP, FETCH_ADD, REDUCE, SCALED, VADDR, WRITE, Request, request_of,
)
from pyx.includes.api cimport SKIFF_COPY, SKIFF_MAX, skiff_endpoint, skiff_scalar


cdef int write_fused(int epd, int options, uint64_t local, size_t length, off_t remote, int flags,
                     int op, int type, const skiff_scalar* scale) noexcept nogil:
    cdef Request req = request_of(WRITE, flags)
    if (not SKIFF_COPY <= op <= SKIFF_MAX or element_size(type) == 0
            or (op == SKIFF_COPY and scale != NULL)):
        return api_return(epd, -EINVAL)
    req.options, req.local, req.length, req.remote = options, local, length, remote
    req.op, req.type = op, type
    if scale != NULL:
        req.options |= SCALED
        memcpy(req.values, scale, element_size(type))
    return api_call(epd, &req)


cdef public int skiff_scif_writeto(int epd, off_t local, size_t length, off_t remote, int flags,
                                   int op, int type, const skiff_scalar* scale) noexcept nogil:
    return write_fused(epd, 0, local, length, remote, flags, op, type, scale)


cdef public int skiff_scif_vwriteto(int epd, void* local, size_t length, off_t remote, int flags,
                                    int op, int type, const skiff_scalar* scale) noexcept nogil:
    return write_fused(epd, VADDR, <uintptr_t>local, length, remote, flags, op, type, scale)


cdef int fetch(int epd, Request* req, off_t remote, int type, skiff_scalar* result) noexcept nogil:
    if element_size(type) == 0:
        return api_return(epd, -EINVAL)
    if result == NULL:
        return api_return(epd, -EFAULT)
    req.remote, req.type = remote, type
    if api_call(epd, req) < 0:
        return -1
    result.u64 = req.values[0]
    return 0


cdef public int skiff_scif_reduce(int epd, off_t remote, size_t length, int op, int type,
                                  skiff_scalar* result) noexcept nogil:
    cdef Request req = request_of(REDUCE, 0)
    if not SKIFF_COPY < op <= SKIFF_MAX:
        return api_return(epd, -EINVAL)
    req.length, req.op = length, op
    return fetch(epd, &req, remote, type, result)


cdef public int skiff_scif_fetch_add(int epd, off_t remote, int type, skiff_scalar operand,
                                     skiff_scalar* old) noexcept nogil:
    cdef Request req = request_of(FETCH_ADD, 0)
    req.length, req.values[0] = element_size(type), operand.u64
    return fetch(epd, &req, remote, type, old)


cdef public int skiff_scif_compare_swap(int epd, off_t remote, int type, skiff_scalar expected,
                                        skiff_scalar desired, skiff_scalar* old) noexcept nogil:
    cdef Request req = request_of(COMPARE_SWAP, 0)
    req.length, req.values[0], req.values[1] = (element_size(type), desired.u64, expected.u64)
    return fetch(epd, &req, remote, type, old)


cdef public skiff_endpoint* skiff_scif_endpoint(int epd) noexcept nogil:
    cdef Caller caller = call_enter()
    cdef Endpoint* endpoint
    cdef skiff_endpoint* link = NULL
    cdef int result = table_find(epd, True, &endpoint)
    if result == 0:
        result = check_connected(endpoint) if endpoint.route == DIRECT else -EOPNOTSUPP
        link = endpoint.link if result == 0 else NULL
        endpoint_release(endpoint)
    call_leave(result, caller)
    return link
