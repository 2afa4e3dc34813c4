from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Node, Transfer
from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.protocol cimport MAX_INLINE, Request


cdef inline size_t length_of(const Transfer* transfer) noexcept nogil:
    return transfer.width * transfer.rows * transfer.slices


cdef inline bint is_bulk(const Transfer* transfer) noexcept nogil:
    return transfer.host != NULL and length_of(transfer) > MAX_INLINE


# `width` is in bytes, and replaces region[0].
cdef extern void transfer_init(Transfer* transfer, void* host, bint reading,
                               size_t width, const size_t* region, size_t row_pitch,
                               size_t slice_pitch) noexcept nogil
# Whether the transfer must wait for a pending read into the same host memory.
cdef extern bint awaits_earlier_read(const Transfer* transfer) noexcept nogil
# If this succeeds, transfer_start must follow at once. That also posts requests with no data.
cdef extern int transfer_prepare(Transfer* transfer) noexcept nogil
cdef extern void transfer_start(Transfer* transfer, Node* node, Request* request,
                                const uint64_t* waits, const Bytes* payload) noexcept nogil
