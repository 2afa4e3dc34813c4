"""Checks of a request's arguments, which are the same on every route."""
from libc.errno cimport EFAULT, EINVAL, ENXIO
from libc.stdint cimport INT64_MAX, uint64_t
from posix.types cimport off_t

from forwarder.scif.abi cimport (
    SCIF_MAP_FIXED, SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_ORDERED, SCIF_RMA_SYNC,
    SCIF_RMA_USECACHE, SCIF_RMA_USECPU,
)
from forwarder.scif.base.syscall cimport is_accessible
from forwarder.scif.request cimport PINNED, READ, VADDR, WRITE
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


cdef int check_register(const Request* req) noexcept nogil:
    cdef off_t offset = req.remote if req.flags else 0
    if (req.flags & ~SCIF_MAP_FIXED or req.op & ~(SCIF_PROT_READ | SCIF_PROT_WRITE)
            or (req.local % getpagesize() != 0 and not req.options & PINNED)
            or bad_range(offset, req.length) or offset < 0):
        return -EINVAL
    return 0


cdef int check_unregister(const Request* req) noexcept nogil:
    return -EINVAL if bad_range(req.remote, req.length) else 0


cdef size_t element_size(int type) noexcept nogil:
    if type in (SKIFF_INT64, SKIFF_UINT64, SKIFF_FLOAT64):
        return 8
    if type in (SKIFF_INT32, SKIFF_UINT32, SKIFF_FLOAT32):
        return 4
    if type in (SKIFF_INT16, SKIFF_UINT16, SKIFF_FLOAT16, SKIFF_BFLOAT16):
        return 2
    return type in (SKIFF_INT8, SKIFF_UINT8)


cdef int check_transfer(const Request* req) noexcept nogil:
    cdef off_t local_offset = 0 if req.options & VADDR else req.local
    if (req.length == 0 or (req.flags and not req.flags & KNOWN_FLAGS)
            or overflows(local_offset, req.length) or overflows(req.remote, req.length)):
        return -EINVAL
    # An element must not straddle two windows.
    if req.type and (local_offset | req.remote | req.length) & (element_size(req.type) - 1):
        return -EINVAL
    if local_offset < 0 or <off_t>req.remote < 0:
        return -ENXIO
    if req.options & VADDR and not is_accessible(<void*>req.local, req.length, req.opcode == READ):
        return -EFAULT
    return 0


cdef size_t before_last_line(const Request* req) noexcept nogil:
    if not req.flags & SCIF_RMA_ORDERED:
        return 0
    cdef uint64_t target = req.remote if req.opcode == WRITE else req.local
    return req.length - min(req.length, (target + req.length - 1) % LINE + 1)
