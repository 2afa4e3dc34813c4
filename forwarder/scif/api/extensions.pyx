"""The calls of skiff_scif.h, turned into orders."""
from libc.errno cimport EFAULT, EINVAL, EOPNOTSUPP
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy
from posix.types cimport off_t

from forwarder.scif.api.dispatch cimport answer, perform
from forwarder.scif.base.checks cimport element_size
from forwarder.scif.base.syscall cimport Caller, commence, conclude
from forwarder.scif.core.endpoint cimport DIRECT, Endpoint, check_connected, endpoint_release
from forwarder.scif.core.table cimport table_find
from forwarder.scif.request cimport (
    COMPARE_SWAP, FETCH_ADD, PLAIN, REDUCE, SCALED, WRITE, Order, order_of,
)
from pyx.includes.api cimport SKIFF_COPY, SKIFF_MAX, skiff_endpoint, skiff_scalar


cdef int write_fused(int epd, int traits, uint64_t local, size_t length, off_t remote, int flags,
                     int op, int type, const skiff_scalar* scale) noexcept nogil:
    cdef Order order = order_of(WRITE, flags)
    if (not SKIFF_COPY <= op <= SKIFF_MAX or element_size(type) == 0
            or (op == SKIFF_COPY and scale != NULL)):
        return answer(epd, -EINVAL)
    order.traits, order.local, order.length, order.remote = traits, local, length, remote
    order.op, order.type = op, type
    if scale != NULL:
        order.traits |= SCALED
        memcpy(order.values, scale, element_size(type))
    return perform(epd, &order)


cdef public int skiff_scif_writeto(int epd, off_t local, size_t length, off_t remote, int flags,
                                   int op, int type, const skiff_scalar* scale) noexcept nogil:
    return write_fused(epd, 0, local, length, remote, flags, op, type, scale)


cdef public int skiff_scif_vwriteto(int epd, void* local, size_t length, off_t remote, int flags,
                                    int op, int type, const skiff_scalar* scale) noexcept nogil:
    return write_fused(epd, PLAIN, <uintptr_t>local, length, remote, flags, op, type, scale)


cdef int fetch(int epd, Order* order, off_t remote, int type, skiff_scalar* result) noexcept nogil:
    if element_size(type) == 0:
        return answer(epd, -EINVAL)
    if result == NULL:
        return answer(epd, -EFAULT)
    order.remote, order.type = remote, type
    if perform(epd, order) < 0:
        return -1
    result.u64 = order.values[0]
    return 0


cdef public int skiff_scif_reduce(int epd, off_t remote, size_t length, int op, int type,
                                  skiff_scalar* result) noexcept nogil:
    cdef Order order = order_of(REDUCE, 0)
    if not SKIFF_COPY < op <= SKIFF_MAX:
        return answer(epd, -EINVAL)
    order.length, order.op = length, op
    return fetch(epd, &order, remote, type, result)


cdef public int skiff_scif_fetch_add(int epd, off_t remote, int type, skiff_scalar operand,
                                     skiff_scalar* old) noexcept nogil:
    cdef Order order = order_of(FETCH_ADD, 0)
    order.length, order.values[0] = element_size(type), operand.u64
    return fetch(epd, &order, remote, type, old)


cdef public int skiff_scif_compare_swap(int epd, off_t remote, int type, skiff_scalar expected,
                                        skiff_scalar desired, skiff_scalar* old) noexcept nogil:
    cdef Order order = order_of(COMPARE_SWAP, 0)
    order.length, order.values[0], order.values[1] = element_size(type), desired.u64, expected.u64
    return fetch(epd, &order, remote, type, old)


cdef public skiff_endpoint* skiff_scif_endpoint(int epd) noexcept nogil:
    cdef Caller caller = commence()
    cdef Endpoint* endpoint
    cdef skiff_endpoint* link = NULL
    cdef int result = table_find(epd, True, &endpoint)
    if result == 0:
        result = check_connected(endpoint) if endpoint.way == DIRECT else -EOPNOTSUPP
        link = endpoint.link if result == 0 else NULL
        endpoint_release(endpoint)
    conclude(result, caller)
    return link
