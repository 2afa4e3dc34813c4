from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_counters
from pyx.includes.transport_api cimport skiff_link_counters

cdef extern skiff_counters counters_of(const Endpoint* ep) noexcept nogil

# These count a transfer that we initiate, and need the endpoint's lock.
cdef extern void count_transfer(Endpoint* ep, unsigned kind, bint is_fused, unsigned path,
                                uint64_t length) noexcept nogil
cdef extern void count_op(const Op* op) noexcept nogil

# Moves a transfer that was counted on `path` to the count of those in frames.
cdef extern void count_fallback(Endpoint* ep, unsigned path) noexcept nogil
cdef extern skiff_link_counters link_counters_of(const Endpoint* ep) noexcept nogil
