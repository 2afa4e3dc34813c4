from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op
from pyx.engine.core.wire cimport Call, Frame, Loan
from pyx.fused.ops.spans cimport Fusion
from pyx.memory.layout cimport Pattern
from pyx.memory.memory_ops cimport Share

# What a request's extra holds. Each may be NULL.
cdef struct Extras:
    const Call* call
    const uint64_t* arguments
    const Loan* loan
    Pattern* lent_pattern
    Pattern* pattern

cdef extern Frame request_frame(const Op* op) noexcept nogil
# Both write from out[at] on, and return where they end. With `out` NULL they only measure.
cdef extern size_t pattern_write(const Pattern* pattern, char* out, size_t at) noexcept nogil
cdef extern size_t extras_write(const Op* op, const Share* loan, char* out,
                                size_t at) noexcept nogil
cdef extern int extras_read(const Frame* frame, char* extra, Extras* extras) noexcept nogil
cdef extern int pattern_read(char* bytes, size_t size, Pattern** pattern) noexcept nogil
cdef extern uint64_t local_length(uint64_t length, unsigned type,
                                  unsigned local_type) noexcept nogil
cdef extern Fusion fusion_of(const Frame* frame, unsigned local_type) noexcept nogil
