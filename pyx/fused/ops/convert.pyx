"""Converts between float32 and the narrower floats on the host."""
from libc.stdint cimport uint16_t, uint8_t
from libc.string cimport memcpy

from pyx.fused.ops.builtin cimport type_is_float8, type_size
from pyx.includes.api cimport (
    SKIFF_BFLOAT16, SKIFF_FLOAT16, SKIFF_FLOAT32, SKIFF_FLOAT8_E4M3FN, SKIFF_FLOAT8_E5M2,
)

include "loops.pxi"


cdef extern from "halves.h" nogil:
    pass

cdef extern from "float8.h" nogil:
    """
    #define WIDEN(name, bits) skiff_##name##_widen(skiff_##name##_of(bits))
    #define widen(type, bits) \\
        ((type) == SKIFF_FLOAT16 ? WIDEN(half, bits) \\
         : (type) == SKIFF_BFLOAT16 ? WIDEN(bfloat16, bits) \\
         : (type) == SKIFF_FLOAT8_E5M2 ? WIDEN(e5m2, bits) : WIDEN(e4m3fn, bits))
    #define narrow(type, number) \\
        ((type) == SKIFF_FLOAT16 ? skiff_half_round(number).bits \\
         : (type) == SKIFF_BFLOAT16 ? skiff_bfloat16_round(number).bits \\
         : (type) == SKIFF_FLOAT8_E5M2 ? skiff_e5m2_round(number).bits \\
                                       : skiff_e4m3fn_round(number).bits)
    """
    float widen(unsigned type, uint16_t bits)
    uint16_t narrow(unsigned type, float number)


cdef inline specialised convert_loop(bint widening, unsigned type, float* numbers, char* elements,
                                     int64_t stride, uint64_t count) noexcept nogil:
    cdef uint16_t bits
    cdef uint64_t index
    for index in range(count):
        if type == SKIFF_FLOAT32 and widening:
            memcpy(&numbers[index], elements, sizeof(float))
        elif type == SKIFF_FLOAT32:
            memcpy(elements, &numbers[index], sizeof(float))
        elif type_is_float8(type) and widening:
            numbers[index] = widen(type, <uint8_t>elements[0])
        elif type_is_float8(type):
            elements[0] = <char>narrow(type, numbers[index])
        elif widening:
            memcpy(&bits, elements, sizeof(bits))
            numbers[index] = widen(type, bits)
        else:
            bits = narrow(type, numbers[index])
            memcpy(elements, &bits, sizeof(bits))
        elements += stride


cdef inline specialised convert_packed(bint widening, unsigned type, float* numbers, char* elements,
                                       uint64_t count) noexcept nogil:
    if type == SKIFF_FLOAT32:
        convert_loop(widening, SKIFF_FLOAT32, numbers, elements, 4, count)
    elif type == SKIFF_FLOAT16:
        convert_loop(widening, SKIFF_FLOAT16, numbers, elements, 2, count)
    elif type == SKIFF_BFLOAT16:
        convert_loop(widening, SKIFF_BFLOAT16, numbers, elements, 2, count)
    elif type == SKIFF_FLOAT8_E5M2:
        convert_loop(widening, SKIFF_FLOAT8_E5M2, numbers, elements, 1, count)
    else:
        convert_loop(widening, SKIFF_FLOAT8_E4M3FN, numbers, elements, 1, count)


cdef per_cpu convert(bint widening, unsigned type, float* numbers, char* elements, int64_t stride,
                     uint64_t count) noexcept nogil:
    if stride != <int64_t>type_size(type):
        convert_loop(widening, type, numbers, elements, stride, count)
    elif widening:
        convert_packed(True, type, numbers, elements, count)
    else:
        convert_packed(False, type, numbers, elements, count)


cdef void floats_widen(unsigned type, float* numbers, const char* source, int64_t stride,
                       uint64_t count) noexcept nogil:
    convert(True, type, numbers, <char*>source, stride, count)


cdef void floats_round(unsigned type, char* target, int64_t stride, const float* numbers,
                       uint64_t count) noexcept nogil:
    convert(False, type, <float*>numbers, target, stride, count)
