from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op, RemoteWindow, Window
from pyx.memory.span cimport Span

# The address for an announcement, and its reading at the peer, which sets `is_ours`.
cdef extern uint64_t overlap_process() noexcept nogil
cdef extern uint64_t overlap_masked_address(const Window* window) noexcept nogil
cdef extern void overlap_unmask(RemoteWindow* remote, uint64_t masked) noexcept nogil

# For a window that `is_ours`, and a transfer at `offset` with the layout of `remote`.
cdef extern bint overlaps_window(const RemoteWindow* window, uint64_t offset, const Span* remote,
                                 const Span* local) noexcept nogil

# op_stage gives an op a buffer of its own, which for a write holds the source as it is now.
# op_deliver_staged copies a read's result from there to the caller. Both need the endpoint's lock,
# and may wait for a device.
cdef extern int op_stage(Op* op) noexcept nogil
cdef extern void op_deliver_staged(Op* op) noexcept nogil
