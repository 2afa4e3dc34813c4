"""The built-in operations on 16-bit floats. Each step is taken in float32, and rounded."""
from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from pyx.fused.ops.convert cimport CONVERT_STEP
from pyx.includes.api cimport SKIFF_FLOAT16, SKIFF_MIN, SKIFF_PROD, SKIFF_SUM

include "loops.pxi"


cdef extern from "halves.h" nogil:
    """
    #define widen(is_half, bits) \\
        ((is_half) ? skiff_half_widen(skiff_half_of(bits)) \\
                   : skiff_bfloat16_widen(skiff_bfloat16_of(bits)))
    #define narrow(is_half, number) \\
        ((is_half) ? skiff_half_round(number).bits : skiff_bfloat16_round(number).bits)
    """
    float widen(bint is_half, uint16_t bits)
    uint16_t narrow(bint is_half, float number)


cdef inline specialised combine_loop(bint is_half, unsigned op, char* target, int64_t stride,
                                     const char* source, uint64_t count) noexcept nogil:
    cdef uint16_t old, new
    cdef float left, right
    cdef bint keep
    cdef uint64_t index
    for index in range(count):
        memcpy(&old, target, sizeof(old))
        memcpy(&new, source + index * sizeof(new), sizeof(new))
        left, right = widen(is_half, old), widen(is_half, new)
        if op == SKIFF_SUM:
            new = narrow(is_half, left + right)
        elif op == SKIFF_PROD:
            new = narrow(is_half, left * right)
        else:
            # For float16 alone, NumPy gives a tie between zeros to the first.
            keep = (left != left) | (is_half & (left == right))
            keep |= ((op == SKIFF_MIN) & (left < right)) | ((op != SKIFF_MIN) & (left > right))
            new = old if keep else new
        memcpy(target, &new, sizeof(new))
        target += stride


cdef inline specialised combine_packed(bint is_half, unsigned op, char* target, const char* source,
                                       uint64_t count) noexcept nogil:
    if op == SKIFF_SUM:
        combine_loop(is_half, SKIFF_SUM, target, 2, source, count)
    elif op == SKIFF_PROD:
        combine_loop(is_half, SKIFF_PROD, target, 2, source, count)
    else:
        combine_loop(is_half, op, target, 2, source, count)


cdef per_cpu combine_all(bint is_half, unsigned op, char* target, int64_t stride,
                         const char* source, uint64_t count) noexcept nogil:
    if stride != 2:
        combine_loop(is_half, op, target, stride, source, count)
    elif is_half:
        combine_packed(True, op, target, source, count)
    else:
        combine_packed(False, op, target, source, count)


cdef void halves_apply(unsigned op, unsigned type, char* target, int64_t stride, const char* source,
                       uint64_t count, const skiff_scalar* scale) noexcept nogil:
    cdef uint16_t scaled[CONVERT_STEP]
    cdef uint64_t step, index
    if scale == NULL:
        combine_all(type == SKIFF_FLOAT16, op, target, stride, source, count)
        return
    while count > 0:
        step = min(count, <uint64_t>CONVERT_STEP)
        for index in range(step):
            scaled[index] = scale.u16
        combine_all(type == SKIFF_FLOAT16, SKIFF_PROD, <char*>scaled, 2, source, step)
        combine_all(type == SKIFF_FLOAT16, op, target, stride, <const char*>scaled, step)
        target += <int64_t>step * stride
        source += 2 * step
        count -= step
