"""Reductions of a window's elements to one int64, uint64 or double. builtin.pxd declares them."""
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX

from pyx.fused.ops.builtin cimport type_is_real, type_is_signed_integer
from pyx.fused.ops.convert cimport CONVERT_STEP, floats_widen
from pyx.includes.api cimport skiff_scalar

include "elements.pxi"

ctypedef fused wide:
    int64_t
    uint64_t
    double

cdef enum:
    # The compiler may not reorder floating-point sums, so it is given independent ones.
    ACCUMULATORS = 32


cdef inline wide identity(unsigned op, wide lowest, wide highest) noexcept nogil:
    if op == SKIFF_MIN:
        return highest
    if op == SKIFF_MAX:
        return lowest
    return 1 if op == SKIFF_PROD else 0


cdef inline specialised fold_loop(unsigned op, const element* source, int64_t stride,
                                  uint64_t count, wide* total) noexcept nogil:
    cdef const char* at = <const char*>source
    cdef wide accumulators[ACCUMULATORS]
    cdef wide result = total[0]
    cdef element value
    cdef int index
    if stride == <int64_t>sizeof(element) and count >= 2 * ACCUMULATORS:
        for index in range(ACCUMULATORS):
            memcpy(&value, at + index * sizeof(element), sizeof(element))
            accumulators[index] = <wide>value
        while True:
            at += ACCUMULATORS * sizeof(element)
            count -= ACCUMULATORS
            if count < ACCUMULATORS:
                break
            for index in range(ACCUMULATORS):
                memcpy(&value, at + index * sizeof(element), sizeof(element))
                accumulators[index] = combine(op, accumulators[index], <wide>value)
        for index in range(ACCUMULATORS):
            result = combine(op, result, accumulators[index])
    while count > 0:
        memcpy(&value, at, sizeof(element))
        result = combine(op, result, <wide>value)
        at += stride
        count -= 1
    total[0] = result


cdef inline specialised fold_op(unsigned op, const element* source, int64_t stride, uint64_t count,
                                wide* total) noexcept nogil:
    if op == SKIFF_SUM:
        fold_loop(SKIFF_SUM, source, stride, count, total)
    elif op == SKIFF_PROD:
        fold_loop(SKIFF_PROD, source, stride, count, total)
    elif op == SKIFF_MIN:
        fold_loop(SKIFF_MIN, source, stride, count, total)
    else:
        fold_loop(SKIFF_MAX, source, stride, count, total)


cdef per_cpu fold(unsigned op, const element* source, int64_t stride, uint64_t count,
                  skiff_scalar* total) noexcept nogil:
    if element is float or element is double:
        fold_op(op, source, stride, count, &total.f64)
    elif element is int8_t or element is int16_t or element is int32_t or element is int64_t:
        fold_op(op, source, stride, count, &total.i64)
    else:
        fold_op(op, source, stride, count, &total.u64)


cdef void fold_halves(unsigned op, unsigned type, const char* source, int64_t stride,
                      uint64_t count, skiff_scalar* total) noexcept nogil:
    cdef float numbers[CONVERT_STEP]
    cdef uint64_t step
    while count > 0:
        step = min(count, <uint64_t>CONVERT_STEP)
        floats_widen(type, numbers, source, stride, step)
        fold(op, <const float*>numbers, sizeof(float), step, total)
        source += <int64_t>step * stride
        count -= step


cdef public void reduce_start(unsigned op, unsigned type, skiff_scalar* total) noexcept nogil:
    if type_is_real(type):
        total.f64 = identity[double](op, -INFINITY, INFINITY)
    elif type_is_signed_integer(type):
        total.i64 = identity[int64_t](op, INT64_MIN, INT64_MAX)
    else:
        total.u64 = identity[uint64_t](op, 0, UINT64_MAX)


cdef public void reduce_more(unsigned op, unsigned type, const char* source, int64_t stride,
                             uint64_t count, skiff_scalar* total) noexcept nogil:
    if type == SKIFF_INT8:
        fold(op, <const int8_t*>source, stride, count, total)
    elif type == SKIFF_INT16:
        fold(op, <const int16_t*>source, stride, count, total)
    elif type == SKIFF_INT32:
        fold(op, <const int32_t*>source, stride, count, total)
    elif type == SKIFF_INT64:
        fold(op, <const int64_t*>source, stride, count, total)
    elif type == SKIFF_UINT8:
        fold(op, <const uint8_t*>source, stride, count, total)
    elif type == SKIFF_UINT16:
        fold(op, <const uint16_t*>source, stride, count, total)
    elif type == SKIFF_UINT32:
        fold(op, <const uint32_t*>source, stride, count, total)
    elif type == SKIFF_UINT64:
        fold(op, <const uint64_t*>source, stride, count, total)
    elif type == SKIFF_FLOAT32:
        fold(op, <const float*>source, stride, count, total)
    elif type == SKIFF_FLOAT64:
        fold(op, <const double*>source, stride, count, total)
    else:
        fold_halves(op, type, source, stride, count, total)
