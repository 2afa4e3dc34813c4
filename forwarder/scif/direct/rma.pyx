"""Reads and writes, cut wherever a window of either side ends."""
from libc.errno cimport ENXIO, EPERM
from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from forwarder.engine cimport transfer_init
from forwarder.scif.abi cimport SCIF_PROT_READ, SCIF_PROT_WRITE, SCIF_RMA_SYNC, SCIF_RMA_USECPU
from forwarder.scif.base.checks cimport before_last_line, check_transfer
from forwarder.scif.base.syscall cimport translate
from forwarder.scif.core.endpoint cimport Window, check_connected, run_fence
from forwarder.scif.direct.fences cimport post_silently
from forwarder.scif.direct.staging cimport staging_enter, staging_leave, suits_staging
from forwarder.scif.direct.windows cimport window_at
from forwarder.scif.request cimport PLAIN, SCALED, WRITE
from pyx.includes.api cimport (
    SKIFF_FENCE, SKIFF_FOREVER, SKIFF_READ, SKIFF_READABLE, SKIFF_SCALED, SKIFF_WRITABLE,
    SKIFF_WRITE, skiff_remote_span, skiff_run, skiff_transfer, skiff_try_copy,
)
from pyx.includes.linux cimport (
    pthread_rwlock_rdlock, pthread_rwlock_tryrdlock, pthread_rwlock_unlock,
)


cdef enum:
    BLOCKING = SCIF_RMA_SYNC | SCIF_RMA_USECPU

# A stretch of a transfer that lies within one window on each side.
cdef struct Stretch:
    char* memory
    uint64_t length


cdef inline int cut_locally(Endpoint* endpoint, const Order* order, uint64_t done,
                            Stretch* stretch) noexcept nogil:
    cdef uint64_t at = order.local + done
    stretch[0] = Stretch(memory=<char*><uintptr_t>at, length=order.length - done)
    if order.traits & PLAIN:
        return 0
    cdef Window* window = window_at(endpoint, at)
    if window == NULL:
        return -ENXIO
    if not window.protection & (SCIF_PROT_READ if order.verb == WRITE else SCIF_PROT_WRITE):
        return -EPERM
    stretch.memory = window.pages.memory + (at - window.offset)
    stretch.length = min(stretch.length, window.offset + window.length - at)
    return 0


cdef int cut_remotely(Endpoint* endpoint, const Order* order, uint64_t done,
                      Stretch* stretch) noexcept nogil:
    cdef uint64_t span
    cdef uint32_t access
    cdef int result = skiff_remote_span(endpoint.link, order.remote + done, &span, &access)
    if result < 0:
        return result
    if not access & (SKIFF_WRITABLE if order.verb == WRITE else SKIFF_READABLE):
        return -EPERM
    stretch.length = min(stretch.length, span)
    return 0


cdef inline int issue(Endpoint* endpoint, const Order* order, uint64_t done, const Stretch* stretch,
                      bint blocking) noexcept nogil:
    cdef skiff_transfer transfer
    transfer_init(&transfer, SKIFF_WRITE if order.verb == WRITE else SKIFF_READ)
    transfer.offset = order.remote + done
    transfer.length = stretch.length
    transfer.local = stretch.memory
    if order.op:
        transfer.op, transfer.type, transfer.operand.u64 = order.op, order.type, order.values[0]
        transfer.flags = SKIFF_SCALED if order.traits & SCALED else 0
    if blocking:
        return min(skiff_run(endpoint.link, &transfer, SKIFF_FOREVER), 0)
    return post_silently(endpoint, &transfer)


cdef int walk(Endpoint* endpoint, const Order* order, bint issuing) noexcept nogil:
    cdef Stretch stretch
    cdef uint64_t done = 0, body = before_last_line(order)
    cdef int result = 0
    while result == 0 and done < order.length:
        result = (cut_locally(endpoint, order, done, &stretch)
                  or cut_remotely(endpoint, order, done, &stretch))
        if done < body:
            stretch.length = min(stretch.length, body - done)
        if result == 0 and issuing:
            result = issue(endpoint, order, done, &stretch, False)
        done += stretch.length
    return result


cdef int run_transfer(Endpoint* endpoint, const Order* order) noexcept nogil:
    cdef Stretch stretch
    cdef int result = cut_locally(endpoint, order, 0, &stretch)
    if result < 0:
        return result
    if stretch.length == order.length and before_last_line(order) == 0:
        # Most fit one remote window too. The engine refuses the others before it moves anything.
        result = issue(endpoint, order, 0, &stretch, order.flags & BLOCKING)
        if result != -ENXIO:
            return result
    result = walk(endpoint, order, False) or walk(endpoint, order, True)
    if order.flags & BLOCKING:
        return run_fence(endpoint, SKIFF_FENCE, 0) or result
    return result


cdef int run_from_vaddr(Endpoint* endpoint, const Order* order) noexcept nogil:
    """The program may free a plain buffer on return, since Intel's driver pins its pages."""
    cdef Order changed = order[0]
    if order.flags & BLOCKING or not suits_staging(endpoint, order):
        changed.flags |= SCIF_RMA_SYNC
        return run_transfer(endpoint, &changed)
    cdef int result = staging_enter(endpoint, order, &changed.local)
    if result == 0:
        result = run_transfer(endpoint, &changed)
        staging_leave(endpoint)
    return result


cdef bint copied_at_once(Endpoint* endpoint, const Order* order) noexcept nogil:
    cdef Stretch stretch
    if (check_transfer(order) or before_last_line(order)
            or pthread_rwlock_tryrdlock(&endpoint.window_lock)):
        return False
    cdef bint copied = (
        cut_locally(endpoint, order, 0, &stretch) == 0 and stretch.length == order.length
        and skiff_try_copy(endpoint.link, SKIFF_WRITE if order.verb == WRITE else SKIFF_READ,
                           order.remote, stretch.memory, order.length) == 0)
    pthread_rwlock_unlock(&endpoint.window_lock)
    return copied


cdef int read_or_write(Endpoint* endpoint, const Order* order) noexcept nogil:
    cdef int result = check_connected(endpoint) or check_transfer(order)
    if result == 0:
        pthread_rwlock_rdlock(&endpoint.window_lock)
        result = translate(run_from_vaddr(endpoint, order) if order.traits & PLAIN
                           else run_transfer(endpoint, order))
        pthread_rwlock_unlock(&endpoint.window_lock)
    return result
