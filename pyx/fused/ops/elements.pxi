# What the element-wise and the reducing loops share.
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pyx.includes.api cimport (
    SKIFF_FLOAT32, SKIFF_FLOAT64, SKIFF_INT16, SKIFF_INT32, SKIFF_INT64, SKIFF_INT8, SKIFF_MAX,
    SKIFF_MIN, SKIFF_PROD, SKIFF_SUM, SKIFF_UINT16, SKIFF_UINT32, SKIFF_UINT64, SKIFF_UINT8,
)

include "loops.pxi"

ctypedef fused element:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double


cdef inline element combine(unsigned op, element old, element new) noexcept nogil:
    if op == SKIFF_SUM:
        return old + new
    if op == SKIFF_PROD:
        return old * new
    # As NumPy does: a NaN on either side wins, and a tie between zeros goes to the second.
    cdef bint keep = old < new if op == SKIFF_MIN else old > new
    if element is float or element is double:
        keep |= old != old
    return old if keep else new
