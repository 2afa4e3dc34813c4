from libc.stdint cimport uint64_t

from forwarder.opencl.common.serialize cimport Bytes
from pyx.includes.api cimport skiff_endpoint, skiff_request


cdef struct PostedBatch:
    PostedBatch* next
    skiff_request* request
    char* data
    size_t length

cdef struct TxQueue:
    skiff_endpoint* endpoint
    Bytes batch
    PostedBatch* oldest  # batches that the engine has not sent yet
    PostedBatch* newest
    uint64_t unsent  # their bytes; atomic

# Posts the batch. It never blocks, so both sides may send at once. A failure ends the connection.
cdef extern void batch_flush(TxQueue* tx) noexcept nogil
# Receives one batch, and retries after signals. The errors are those of skiff_recv.
cdef extern int batch_receive(skiff_endpoint* endpoint, Bytes* rx, double timeout) noexcept nogil
cdef extern int wait_connected(skiff_endpoint* endpoint, double deadline) noexcept nogil

# Writes into the peer's window at that offset, and notifies it.
cdef extern int bulk_put(skiff_endpoint* endpoint, uint64_t window, const void* data,
                         size_t length) noexcept nogil
# Reads from it, and then notifies it. Nothing writes `data` once this has returned.
cdef extern int bulk_get(skiff_endpoint* endpoint, uint64_t window, void* data,
                         size_t length) noexcept nogil
