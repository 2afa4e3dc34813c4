# The built-in operations. Elements may be unaligned. `op` and `type` are skiff.h's, and callers
# have checked them with op_is_fused, type_size and type_is_float8.
from libc.stdint cimport int64_t, uint64_t

from pyx.includes.api cimport (
    SKIFF_FLOAT16, SKIFF_FLOAT32, SKIFF_FLOAT8_E4M3FN, SKIFF_FLOAT8_E5M2, SKIFF_INT64, SKIFF_INT8,
    skiff_scalar,
)

# 0 and NULL for SKIFF_BYTES or an unknown type. The names are NumPy's.
cdef extern size_t type_size(unsigned type) noexcept nogil
cdef extern const char* type_name(unsigned type) noexcept nogil
cdef extern const char* type_spelling(unsigned type) noexcept nogil  # in generated source
cdef extern bint op_is_fused(unsigned op) noexcept nogil

# target[i] = op(target[i], scale * source[i]) for `count` elements. The source is packed, targets
# lie `stride` bytes apart, and `scale` may be NULL.
cdef extern void fused_apply(unsigned op, unsigned type, char* target, int64_t stride,
                             const char* source, uint64_t count,
                             const skiff_scalar* scale) noexcept nogil

# A total is an i64, a u64 or an f64, depending on the type.
cdef extern void reduce_start(unsigned op, unsigned type, skiff_scalar* total) noexcept nogil
cdef extern void reduce_more(unsigned op, unsigned type, const char* source, int64_t stride,
                             uint64_t count, skiff_scalar* total) noexcept nogil


cdef inline bint type_is_signed_integer(unsigned type) noexcept nogil:
    return SKIFF_INT8 <= type <= SKIFF_INT64


cdef inline bint type_is_real(unsigned type) noexcept nogil:
    return SKIFF_FLOAT32 <= type <= SKIFF_FLOAT8_E5M2


cdef inline bint type_is_narrow(unsigned type) noexcept nogil:
    return SKIFF_FLOAT16 <= type <= SKIFF_FLOAT8_E5M2


cdef inline bint type_is_float8(unsigned type) noexcept nogil:
    """These can be converted, but have no operations."""
    return type in (SKIFF_FLOAT8_E4M3FN, SKIFF_FLOAT8_E5M2)


cdef inline bint type_is_convertible(unsigned type) noexcept nogil:
    return type == SKIFF_FLOAT32 or type_is_narrow(type)
