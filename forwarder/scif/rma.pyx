"""Reads and writes, cut wherever a window of either side ends."""
from libc.errno cimport EFAULT, EINVAL, ENXIO, EPERM
from libc.stdint cimport INT64_MAX, uint32_t, uint64_t, uintptr_t
from posix.types cimport off_t

from forwarder.scif.abi cimport (
    SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_ORDERED, SCIF_RMA_SYNC, SCIF_RMA_USECACHE,
    SCIF_RMA_USECPU,
)
from forwarder.scif.calls cimport accessible, translate
from forwarder.scif.endpoint cimport Call, Endpoint, Window, call_begin, call_end, check_connected
from forwarder.scif.fences cimport post_silently, run_fence, transfer_init
from forwarder.scif.windows cimport window_at
from pyx.api cimport (
    SKIFF_FENCE, SKIFF_FOREVER, SKIFF_READ, SKIFF_READABLE, SKIFF_WRITABLE, SKIFF_WRITE,
    skiff_remote_span, skiff_run, skiff_transfer,
)
from pyx.linux cimport pthread_rwlock_rdlock, pthread_rwlock_unlock


cdef enum:
    LINE = 64
    BLOCKING = SCIF_RMA_SYNC | SCIF_RMA_USECPU
    KNOWN_FLAGS = BLOCKING | SCIF_RMA_USECACHE | SCIF_RMA_ORDERED

cdef struct Rma:
    int kind
    bint plain  # the local side is an address, not an offset
    uint64_t local, remote, length
    int flags

# A stretch of an Rma that lies within one window on each side.
cdef struct Stretch:
    char* memory
    uint64_t length


cdef inline int cut_locally(Endpoint* endpoint, const Rma* rma, uint64_t done,
                            Stretch* stretch) noexcept nogil:
    cdef uint64_t at = rma.local + done
    stretch[0] = Stretch(memory=<char*><uintptr_t>at, length=rma.length - done)
    if rma.plain:
        return 0
    cdef Window* window = window_at(endpoint, at)
    if window == NULL:
        return -ENXIO
    if not window.protection & (SCIF_PROT_READ if rma.kind == SKIFF_WRITE else SCIF_PROT_WRITE):
        return -EPERM
    stretch.memory = window.pages.memory + (at - window.offset)
    stretch.length = min(stretch.length, window.offset + window.length - at)
    return 0


cdef int cut_remotely(Endpoint* endpoint, const Rma* rma, uint64_t done,
                      Stretch* stretch) noexcept nogil:
    cdef uint64_t span
    cdef uint32_t access
    cdef int result = skiff_remote_span(endpoint.link, rma.remote + done, &span, &access)
    if result < 0:
        return result
    if not access & (SKIFF_WRITABLE if rma.kind == SKIFF_WRITE else SKIFF_READABLE):
        return -EPERM
    stretch.length = min(stretch.length, span)
    return 0


cdef inline uint64_t before_last_line(const Rma* rma) noexcept nogil:
    """How many bytes must land before the rest do."""
    if not rma.flags & SCIF_RMA_ORDERED:
        return 0
    cdef uint64_t target = rma.remote if rma.kind == SKIFF_WRITE else rma.local
    return rma.length - min(rma.length, (target + rma.length - 1) % LINE + 1)


cdef inline int issue(Endpoint* endpoint, const Rma* rma, uint64_t done, const Stretch* stretch,
                      bint blocking) noexcept nogil:
    cdef skiff_transfer transfer
    transfer_init(&transfer, rma.kind)
    transfer.offset = rma.remote + done
    transfer.length = stretch.length
    transfer.local = stretch.memory
    if blocking:
        return min(skiff_run(endpoint.link, &transfer, SKIFF_FOREVER), 0)
    return post_silently(endpoint, &transfer)


cdef int walk(Endpoint* endpoint, const Rma* rma, bint issuing) noexcept nogil:
    cdef Stretch stretch
    cdef uint64_t done = 0, body = before_last_line(rma)
    cdef int result = 0
    while result == 0 and done < rma.length:
        result = (cut_locally(endpoint, rma, done, &stretch)
                  or cut_remotely(endpoint, rma, done, &stretch))
        if done < body:
            stretch.length = min(stretch.length, body - done)
        if result == 0 and issuing:
            result = issue(endpoint, rma, done, &stretch, False)
        done += stretch.length
    return result


cdef int carry_out(Endpoint* endpoint, const Rma* rma) noexcept nogil:
    cdef Stretch stretch
    cdef int result = cut_locally(endpoint, rma, 0, &stretch)
    if result < 0:
        return result
    if stretch.length == rma.length and before_last_line(rma) == 0:
        # Most fit one remote window too. The engine refuses the others before it moves anything.
        result = issue(endpoint, rma, 0, &stretch, rma.flags & BLOCKING)
        if result != -ENXIO:
            return result
    result = walk(endpoint, rma, False) or walk(endpoint, rma, True)
    if rma.flags & BLOCKING:
        return run_fence(endpoint, SKIFF_FENCE, 0) or result
    return result


cdef inline bint overflows(off_t offset, uint64_t length) noexcept nogil:
    return length > INT64_MAX or offset > INT64_MAX - <off_t>length


cdef int check(Endpoint* endpoint, const Rma* rma) noexcept nogil:
    cdef off_t local_offset = 0 if rma.plain else rma.local
    cdef int result = check_connected(endpoint)
    if result < 0:
        return result
    if (rma.length == 0 or (rma.flags and not rma.flags & KNOWN_FLAGS)
            or overflows(local_offset, rma.length) or overflows(rma.remote, rma.length)):
        return -EINVAL
    if local_offset < 0 or <off_t>rma.remote < 0:
        return -ENXIO
    if rma.plain and not accessible(<void*>rma.local, rma.length, rma.kind == SKIFF_READ):
        return -EFAULT
    return 0


cdef int perform(int epd, Rma rma) noexcept nogil:
    cdef Call call
    if not call_begin(&call, epd):
        return -1
    cdef int result = check(call.endpoint, &rma)
    if result == 0:
        pthread_rwlock_rdlock(&call.endpoint.window_lock)
        result = translate(carry_out(call.endpoint, &rma))
        pthread_rwlock_unlock(&call.endpoint.window_lock)
    return call_end(&call, result)


cdef public int scif_readfrom(int epd, off_t local, size_t length, off_t remote,
                              int flags) noexcept nogil:
    return perform(epd, Rma(SKIFF_READ, False, local, remote, length, flags))


cdef public int scif_writeto(int epd, off_t local, size_t length, off_t remote,
                             int flags) noexcept nogil:
    return perform(epd, Rma(SKIFF_WRITE, False, local, remote, length, flags))


cdef public int scif_vreadfrom(int epd, void* local, size_t length, off_t remote,
                               int flags) noexcept nogil:
    return perform(epd, Rma(SKIFF_READ, True, <uintptr_t>local, remote, length, flags))


cdef public int scif_vwriteto(int epd, void* local, size_t length, off_t remote,
                              int flags) noexcept nogil:
    return perform(epd, Rma(SKIFF_WRITE, True, <uintptr_t>local, remote, length, flags))
