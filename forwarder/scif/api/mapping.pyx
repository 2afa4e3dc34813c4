"""scif_mmap: borrows the peer's pages from its keeper, whichever transport carries the rest."""
from libc.errno cimport ECONNREFUSED, EINVAL, ENOMEM, EOPNOTSUPP
from libc.stdint cimport INT64_MAX, int64_t, uintptr_t
from posix.mman cimport munmap
from posix.types cimport off_t
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_MAP_FIXED
from forwarder.scif.api.dispatch cimport answer, carry_out
from forwarder.scif.base.agent cimport keeper_dial
from forwarder.scif.base.syscall cimport Caller, commence, conclude
from forwarder.scif.common.stream cimport Wire, wire_get_reply, wire_init, wire_put
from forwarder.scif.memory.page_export cimport pages_receive
from forwarder.scif.memory.pages cimport Pages, pages_hand_over
from forwarder.scif.request cimport BORROW, LOCATE, Order, order_of
from pyx.includes.linux cimport getpagesize


cdef int borrow(int epd, off_t offset, size_t length, int protection, Pages** pages) noexcept nogil:
    cdef Wire wire
    cdef Order order = order_of(LOCATE, 0)
    cdef int result = carry_out(epd, &order)
    if result < 0:
        return result
    cdef int socket = keeper_dial(order.values[2])
    if socket < 0:
        return -EOPNOTSUPP if socket == -ECONNREFUSED else socket
    order.verb, order.remote, order.length, order.op = BORROW, offset, length, protection
    wire_init(&wire, NULL, socket)
    wire_put(&wire, &order, sizeof(order))
    result = wire_get_reply(&wire, &order) or pages_receive(&wire, length, protection, pages)
    close(socket)
    return result


cdef public void* scif_mmap(void* address, size_t length, int protection, int flags, int epd,
                            off_t offset) noexcept nogil:
    cdef size_t page = getpagesize()
    cdef bint fixed = flags & SCIF_MAP_FIXED
    cdef Pages* pages = NULL
    if length == 0 or offset % page != 0 or (fixed and <uintptr_t>address % page != 0):
        return <void*><int64_t>answer(epd, -EINVAL)
    if length > INT64_MAX:
        return <void*><int64_t>answer(epd, -ENOMEM)
    cdef Caller caller = commence()
    cdef int64_t result = borrow(epd, offset, (length + page - 1) // page * page, protection,
                                 &pages)
    if result == 0:
        result = pages_hand_over(pages, <char*>address, fixed)
    return <void*>conclude(result, caller)


cdef public int scif_munmap(void* address, size_t length) noexcept nogil:
    return munmap(address, length)
