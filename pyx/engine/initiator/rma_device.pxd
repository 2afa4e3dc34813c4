from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint, Op
from pyx.memory.memory_ops cimport IpcKey

# With the endpoint locked. The first two may wait for a device: ask may_wait_or_stall first.
cdef extern int64_t device_rma_step(Op* op) noexcept nogil
cdef extern bint ipc_export_source(const Op* op, IpcKey* ipc_source) noexcept nogil
cdef extern void device_rma_clear(Endpoint* ep) noexcept nogil
# Whether the op can reach its window by IPC. For a plain op it also sets `op.remote`.
cdef extern bint open_device_target(Op* op) noexcept nogil
