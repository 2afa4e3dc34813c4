from libc.stdint cimport int64_t

from pyx.fused.compile.macros cimport Source, is_among, partner_of, step_over
from pyx.fused.kernels.kernel cimport Kernel
from pyx.includes.api cimport skiff_scalar

cdef enum:
    MAX_DEPTH = 100  # levels of an expression or a statement

# slope * i + offset, which is what C's arithmetic gives too: nothing has wrapped around.
cdef struct Linear:
    bint known
    int64_t slope
    int64_t offset
    bint is_unsigned
    bint is_wide

# What is known of one call of a kernel.
cdef struct Facts:
    const Kernel* kernel
    const skiff_scalar* values  # one for each parameter
    int64_t count  # i is below it
    int64_t element  # the value of i, or -1 for any

# Evaluates the body's integer expression in the tokens from `start` up to `end`.
cdef extern Linear linear_value(const Facts* facts, int start, int end) noexcept nogil
cdef extern bint are_comparable(Linear left, Linear right) noexcept nogil


cdef inline int find(const Source* source, int at, int end, const char* words) noexcept nogil:
    """The first of the tokens in `words` that is outside brackets, or `end`."""
    while at < end and not is_among(source, at, words):
        at = step_over(source, at)
    return min(at, end)


cdef inline bint is_grouped(const Source* source, int start, int end) noexcept nogil:
    return is_among(source, start, "(") and start < partner_of(source, start) == end - 1
