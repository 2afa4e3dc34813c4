from pyx.engine.core.types cimport Endpoint, Op

# With the endpoint locked.
cdef extern int slot_assign(Endpoint* ep, Op* op) noexcept nogil
cdef extern int slots_check(const Endpoint* ep, const Op* first) noexcept nogil
cdef extern void slots_clear(Endpoint* ep) noexcept nogil
