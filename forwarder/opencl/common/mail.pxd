from libc.stdint cimport uint64_t

from forwarder.opencl.common.records cimport Bytes
from pyx.includes.api cimport skiff_endpoint, skiff_request


cdef struct Parcel:
    Parcel* next
    skiff_request* request
    char* data
    size_t length

cdef struct Outbox:
    skiff_endpoint* link
    Bytes batch
    Parcel* oldest  # batches that the engine has yet to take
    Parcel* newest
    uint64_t unsent  # their bytes; atomic

# It never blocks, so both sides may send at once. If it fails, the link ends.
cdef extern void outbox_flush(Outbox* outbox) noexcept nogil
# One batch, through signals. The errors are the engine's.
cdef extern int mail_receive(skiff_endpoint* link, Bytes* inbox, double timeout) noexcept nogil
cdef extern int mail_await_link(skiff_endpoint* link, double deadline) noexcept nogil

# Writes into the peer's window at that offset, and notifies it.
cdef extern int deliver(skiff_endpoint* link, uint64_t window, const void* data,
                        size_t length) noexcept nogil
# Reads from it, and then notifies it. Nothing writes `data` once this has returned.
cdef extern int collect(skiff_endpoint* link, uint64_t window, void* data,
                        size_t length) noexcept nogil
