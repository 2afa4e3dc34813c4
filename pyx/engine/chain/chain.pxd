from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.engine.core.wire cimport Step
from pyx.includes.api cimport skiff_chain

cdef struct Link:
    Op draft  # a forward's is as the node will post it
    Step step
    uint64_t own_window

cdef struct Chain:
    Endpoint* endpoint
    Link* links
    int count
    Chain* next_left
    uint64_t id  # 0 until it is left
    uint64_t runs
    bint ended
    int error
    char* reason

cdef extern int chain_enter(const Chain* chain) noexcept nogil

# With the endpoint locked.
cdef extern int chain_check_own(Endpoint* ep, const Link* link) noexcept nogil
cdef extern int chain_enqueue(skiff_chain* chain, Op* op) noexcept nogil
