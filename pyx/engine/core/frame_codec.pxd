# None of these needs a lock.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op
from pyx.engine.core.wire cimport Call, Frame, IpcSource
from pyx.fused.ops.spans cimport Fusion
from pyx.memory.layout cimport Layout
from pyx.memory.memory_ops cimport IpcKey
from pyx.memory.span cimport Span

# Pointers into a request's header extension. Each may be NULL.
cdef struct ExtFields:
    const Call* call
    const uint64_t* arguments
    const IpcSource* ipc_source
    Layout* source_layout  # of the IPC source
    Layout* layout  # of the range in the window

# The header for an op, with `ext` still 0.
cdef extern Frame request_frame(const Op* op) noexcept nogil

# Both write from out[at] on, and return where they end. With `out` NULL they only measure.
cdef extern size_t layout_write(const Layout* layout, char* out, size_t at) noexcept nogil
cdef extern size_t header_ext_write(const Op* op, const IpcKey* ipc_key, char* out,
                                    size_t at) noexcept nogil

# Both check bytes from the peer, and point into them. They fail with EPROTO.
cdef extern int layout_read(char* bytes, size_t size, Layout** layout) noexcept nogil
cdef extern int header_ext_read(const Frame* frame, char* ext, ExtFields* fields) noexcept nogil

# How many bytes the initiator has for `length` bytes of the window.
cdef extern uint64_t local_length(uint64_t length, unsigned type,
                                  unsigned local_type) noexcept nogil

# The built-in operation that a request asks for.
cdef extern Fusion fusion_of(const Frame* frame, unsigned local_type) noexcept nogil

# Of two types the narrower travels, so the side that has the wider one converts.
cdef extern bint converts_locally(const Op* op) noexcept nogil
# The op's local buffer as the link sees it.
cdef extern Span payload_of(const Op* op) noexcept nogil
# The span of `type` with its elements converted to `wire_type`.
cdef extern Span span_converted(const Span* span, unsigned type, unsigned wire_type) noexcept nogil


cdef inline const Layout* wire_layout(const Op* op) noexcept nogil:
    return op.vectored.remote if op.vectored != NULL else op.remote.layout
