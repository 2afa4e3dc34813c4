"""The element types, and the built-in operations that combine incoming data with a window's."""
from pyx.fused.ops.halves cimport halves_apply
from pyx.includes.api cimport SKIFF_BFLOAT16

include "elements.pxi"


cdef size_t type_size(unsigned type) noexcept nogil:
    if type in (SKIFF_INT8, SKIFF_UINT8) or type_is_float8(type):
        return 1
    if type in (SKIFF_INT16, SKIFF_UINT16, SKIFF_FLOAT16, SKIFF_BFLOAT16):
        return 2
    if type in (SKIFF_INT32, SKIFF_UINT32, SKIFF_FLOAT32):
        return 4
    return 8 if type in (SKIFF_INT64, SKIFF_UINT64, SKIFF_FLOAT64) else 0


cdef const char* type_name(unsigned type) noexcept nogil:
    cdef const char** names = [NULL, "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
                               "uint64", "float32", "float64", "float16", "bfloat16",
                               "float8_e4m3fn", "float8_e5m2"]
    return names[type] if type <= SKIFF_FLOAT8_E5M2 else NULL


cdef const char* type_spelling(unsigned type) noexcept nogil:
    cdef const char** names = [NULL, "int8_t", "int16_t", "int32_t", "int64_t", "uint8_t",
                               "uint16_t", "uint32_t", "uint64_t", "float", "double", "skiff_half",
                               "skiff_bfloat16", "skiff_e4m3fn", "skiff_e5m2"]
    return names[type]


cdef bint op_is_fused(unsigned op) noexcept nogil:
    return op in (SKIFF_SUM, SKIFF_PROD, SKIFF_MIN, SKIFF_MAX)


cdef inline specialised apply_loop(unsigned op, char* target, int64_t stride, const char* source,
                                   uint64_t count, bint scaled, element factor) noexcept nogil:
    cdef element old, new
    cdef uint64_t index
    for index in range(count):
        memcpy(&old, target, sizeof(element))
        memcpy(&new, source + index * sizeof(element), sizeof(element))
        if scaled:
            new = factor * new
        old = combine(op, old, new)
        memcpy(target, &old, sizeof(element))
        target += stride


cdef inline specialised apply_op(unsigned op, char* target, int64_t stride, const char* source,
                                 uint64_t count, bint scaled, element factor) noexcept nogil:
    if op == SKIFF_SUM:
        apply_loop(SKIFF_SUM, target, stride, source, count, scaled, factor)
    elif op == SKIFF_PROD:
        apply_loop(SKIFF_PROD, target, stride, source, count, scaled, factor)
    elif op == SKIFF_MIN:
        apply_loop(SKIFF_MIN, target, stride, source, count, scaled, factor)
    else:
        apply_loop(SKIFF_MAX, target, stride, source, count, scaled, factor)


cdef per_cpu apply(unsigned op, char* target, int64_t stride, const char* source, uint64_t count,
                   const element* scale) noexcept nogil:
    cdef element factor = scale[0] if scale != NULL else 1
    if stride != <int64_t>sizeof(element):
        apply_op(op, target, stride, source, count, scale != NULL, factor)
    elif scale != NULL:
        apply_op(op, target, sizeof(element), source, count, True, factor)
    else:
        apply_op(op, target, sizeof(element), source, count, False, factor)


cdef void fused_apply(unsigned op, unsigned type, char* target, int64_t stride, const char* source,
                      uint64_t count, const skiff_scalar* scale) noexcept nogil:
    if type == SKIFF_INT8:
        apply[int8_t](op, target, stride, source, count, <const int8_t*>scale)
    elif type == SKIFF_INT16:
        apply[int16_t](op, target, stride, source, count, <const int16_t*>scale)
    elif type == SKIFF_INT32:
        apply[int32_t](op, target, stride, source, count, <const int32_t*>scale)
    elif type == SKIFF_INT64:
        apply[int64_t](op, target, stride, source, count, <const int64_t*>scale)
    elif type == SKIFF_UINT8:
        apply[uint8_t](op, target, stride, source, count, <const uint8_t*>scale)
    elif type == SKIFF_UINT16:
        apply[uint16_t](op, target, stride, source, count, <const uint16_t*>scale)
    elif type == SKIFF_UINT32:
        apply[uint32_t](op, target, stride, source, count, <const uint32_t*>scale)
    elif type == SKIFF_UINT64:
        apply[uint64_t](op, target, stride, source, count, <const uint64_t*>scale)
    elif type == SKIFF_FLOAT32:
        apply[float](op, target, stride, source, count, <const float*>scale)
    elif type == SKIFF_FLOAT64:
        apply[double](op, target, stride, source, count, <const double*>scale)
    else:
        halves_apply(op, type, target, stride, source, count, scale)
