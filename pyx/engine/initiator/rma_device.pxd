from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.memory.memory_ops cimport Share

cdef extern void haul_clear(Endpoint* ep) noexcept nogil
# These may wait for the device, so the caller is patient.
cdef extern int64_t haul_step(Op* op) noexcept nogil
cdef extern bint haul_lend(const Op* op, Share* loan) noexcept nogil
