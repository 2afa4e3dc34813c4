from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op
from pyx.includes.api cimport skiff_transfer

# A transfer with only these fields set.
cdef extern skiff_transfer plain_transfer(unsigned kind, uint64_t offset, const void* local,
                                          uint64_t length) noexcept nogil
# The result of an op that is done. A failure also becomes this thread's last error.
cdef extern int result_of(const Op* op) noexcept nogil
# With the endpoint locked: waits for the op, and cancels it at the timeout.
cdef extern int await_or_cancel(Op* op, double timeout, bint is_interruptible) noexcept nogil
