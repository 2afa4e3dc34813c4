from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op, RemoteWindow, Window
from pyx.memory.span cimport Span

cdef extern uint64_t overlap_masked_address(const Window* window) noexcept nogil
cdef extern void overlap_unmask(RemoteWindow* remote, uint64_t masked) noexcept nogil

# For a window that `is_ours`, and a transfer at `offset` with the layout of `remote`.
cdef extern bint overlaps_window(const RemoteWindow* window, uint64_t offset, const Span* remote,
                                 const Span* local) noexcept nogil

# With the endpoint locked, before the op starts and as it ends. Both may wait for a device.
cdef extern int op_stage(Op* op) noexcept nogil
cdef extern void op_deliver_staged(Op* op) noexcept nogil
