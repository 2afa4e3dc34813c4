"""The contract's rules for arguments, which hold whoever carries out the call."""
from libc.errno cimport EFAULT, EINVAL, ENXIO
from libc.stdint cimport INT64_MAX, uint64_t
from posix.types cimport off_t

from forwarder.scif.abi cimport (
    SCIF_MAP_FIXED, SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_ORDERED, SCIF_RMA_SYNC,
    SCIF_RMA_USECACHE, SCIF_RMA_USECPU,
)
from forwarder.scif.base.syscall cimport accessible
from forwarder.scif.request cimport PINNED, PLAIN, READ, WRITE
from pyx.includes.api cimport (
    SKIFF_BFLOAT16, SKIFF_FLOAT16, SKIFF_FLOAT32, SKIFF_FLOAT64, SKIFF_INT16, SKIFF_INT32,
    SKIFF_INT64, SKIFF_INT8, SKIFF_UINT16, SKIFF_UINT32, SKIFF_UINT64, SKIFF_UINT8,
)
from pyx.includes.linux cimport getpagesize

cdef enum:
    LINE = 64
    KNOWN_FLAGS = SCIF_RMA_SYNC | SCIF_RMA_USECPU | SCIF_RMA_USECACHE | SCIF_RMA_ORDERED


cdef inline bint overflows(off_t offset, uint64_t length) noexcept nogil:
    return length > INT64_MAX or offset > INT64_MAX - <off_t>length


cdef bint bad_range(off_t offset, uint64_t length) noexcept nogil:
    return length == 0 or (offset | length) % getpagesize() != 0 or overflows(offset, length)


cdef int check_register(const Order* order) noexcept nogil:
    cdef off_t offset = order.remote if order.flags else 0
    if (order.flags & ~SCIF_MAP_FIXED or order.op & ~(SCIF_PROT_READ | SCIF_PROT_WRITE)
            or (order.local % getpagesize() != 0 and not order.traits & PINNED)
            or bad_range(offset, order.length) or offset < 0):
        return -EINVAL
    return 0


cdef int check_unregister(const Order* order) noexcept nogil:
    return -EINVAL if bad_range(order.remote, order.length) else 0


cdef size_t element_size(int type) noexcept nogil:
    if type in (SKIFF_INT64, SKIFF_UINT64, SKIFF_FLOAT64):
        return 8
    if type in (SKIFF_INT32, SKIFF_UINT32, SKIFF_FLOAT32):
        return 4
    if type in (SKIFF_INT16, SKIFF_UINT16, SKIFF_FLOAT16, SKIFF_BFLOAT16):
        return 2
    return type in (SKIFF_INT8, SKIFF_UINT8)


cdef int check_transfer(const Order* order) noexcept nogil:
    cdef off_t local_offset = 0 if order.traits & PLAIN else order.local
    if (order.length == 0 or (order.flags and not order.flags & KNOWN_FLAGS)
            or overflows(local_offset, order.length) or overflows(order.remote, order.length)):
        return -EINVAL
    # An element must not straddle two windows.
    if order.type and (local_offset | order.remote | order.length) & (element_size(order.type) - 1):
        return -EINVAL
    if local_offset < 0 or <off_t>order.remote < 0:
        return -ENXIO
    if order.traits & PLAIN and not accessible(<void*>order.local, order.length,
                                               order.verb == READ):
        return -EFAULT
    return 0


cdef size_t before_last_line(const Order* order) noexcept nogil:
    if not order.flags & SCIF_RMA_ORDERED:
        return 0
    cdef uint64_t target = order.remote if order.verb == WRITE else order.local
    return order.length - min(order.length, (target + order.length - 1) % LINE + 1)
