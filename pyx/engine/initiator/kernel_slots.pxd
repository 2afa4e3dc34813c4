from pyx.engine.core.types cimport Endpoint, Op

cdef extern void slots_clear(Endpoint* ep) noexcept nogil
cdef extern int slot_assign(Endpoint* ep, Op* op) noexcept nogil
