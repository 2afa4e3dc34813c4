from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Op
from pyx.engine.core.wire cimport Call, Frame, IpcSource
from pyx.fused.ops.spans cimport Fusion
from pyx.memory.layout cimport Layout
from pyx.memory.memory_ops cimport IpcKey

# What a request's extra holds. Each may be NULL.
cdef struct ExtFields:
    const Call* call
    const uint64_t* arguments
    const IpcSource* ipc_source
    Layout* source_layout
    Layout* layout

cdef extern Frame request_frame(const Op* op) noexcept nogil
# Both write from out[at] on, and return where they end. With `out` NULL they only measure.
cdef extern size_t layout_write(const Layout* layout, char* out, size_t at) noexcept nogil
cdef extern size_t header_ext_write(const Op* op, const IpcKey* ipc_source, char* out,
                                    size_t at) noexcept nogil
cdef extern int header_ext_read(const Frame* frame, char* ext, ExtFields* fields) noexcept nogil
cdef extern int layout_read(char* bytes, size_t size, Layout** layout) noexcept nogil
cdef extern uint64_t local_length(uint64_t length, unsigned type,
                                  unsigned local_type) noexcept nogil
cdef extern Fusion fusion_of(const Frame* frame, unsigned local_type) noexcept nogil
