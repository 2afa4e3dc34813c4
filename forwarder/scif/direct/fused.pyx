"""Reductions and atomic operations on the peer's windows."""
from libc.stdint cimport uint32_t, uint64_t

from forwarder.engine cimport transfer_init
from forwarder.scif.base.checks cimport check_transfer
from forwarder.scif.base.syscall cimport to_scif_error
from forwarder.scif.core.endpoint cimport check_connected
from forwarder.scif.request cimport FETCH_ADD, REDUCE
from pyx.includes.api cimport (
    SKIFF_COMPARE_SWAP, SKIFF_FETCH_ADD, SKIFF_FLOAT32, SKIFF_FOREVER, SKIFF_MIN, SKIFF_PROD,
    SKIFF_REDUCE, SKIFF_SUM, SKIFF_UINT8, skiff_remote_span, skiff_run, skiff_scalar,
    skiff_transfer,
)


cdef bint is_less(int type, skiff_scalar one, skiff_scalar other) noexcept nogil:
    if type >= SKIFF_FLOAT32:
        return one.f64 < other.f64
    return one.u64 < other.u64 if type >= SKIFF_UINT8 else one.i64 < other.i64


cdef void fold(const Request* req, skiff_scalar* total, skiff_scalar part) noexcept nogil:
    cdef bint is_float = req.type >= SKIFF_FLOAT32
    if req.op == SKIFF_SUM and is_float:
        total.f64 += part.f64
    elif req.op == SKIFF_SUM:
        total.u64 += part.u64
    elif req.op == SKIFF_PROD and is_float:
        total.f64 *= part.f64
    elif req.op == SKIFF_PROD:
        total.u64 *= part.u64
    elif (is_float and part.f64 != part.f64) or (
            is_less(req.type, part, total[0]) if req.op == SKIFF_MIN
            else is_less(req.type, total[0], part)):
        total[0] = part


cdef int run(Endpoint* endpoint, const Request* req, int kind, uint64_t done, uint64_t length,
             skiff_scalar* result) noexcept nogil:
    cdef skiff_transfer transfer
    transfer_init(&transfer, kind)
    transfer.op, transfer.type = req.op, req.type
    transfer.offset, transfer.length, transfer.local = req.remote + done, length, result
    transfer.operand.u64, transfer.expected.u64 = req.values[0], req.values[1]
    result.u64 = 0
    return min(skiff_run(endpoint.link, &transfer, SKIFF_FOREVER), 0)


cdef int reduce(Endpoint* endpoint, const Request* req, skiff_scalar* total) noexcept nogil:
    cdef skiff_scalar part
    cdef uint64_t done = 0, span = 0
    cdef uint32_t access
    cdef int result = 0
    while result == 0 and done < req.length:
        result = (skiff_remote_span(endpoint.link, req.remote + done, &span, &access)
                  or run(endpoint, req, SKIFF_REDUCE, done, min(span, req.length - done), &part
                         if done else total))
        if result == 0 and done:
            fold(req, total, part)
        done += span
    return result


cdef int reduce_or_atomic(Endpoint* endpoint, Request* req) noexcept nogil:
    cdef skiff_scalar value
    cdef int result = check_connected(endpoint) or check_transfer(req)
    if result < 0:
        return result
    value.u64 = 0
    if req.opcode == REDUCE:
        result = reduce(endpoint, req, &value)
    else:
        result = run(endpoint, req, SKIFF_FETCH_ADD if req.opcode == FETCH_ADD
                     else SKIFF_COMPARE_SWAP, 0, req.length, &value)
    req.values[0] = value.u64
    return to_scif_error(result)
