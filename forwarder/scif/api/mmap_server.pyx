"""Lends our windows to a visitor that shows their endpoint's key: the other side of scif_mmap."""
from libc.errno cimport ECONNRESET, ENXIO, EOPNOTSUPP, EPERM
from libc.stdint cimport uint64_t
from posix.mman cimport PROT_READ, PROT_WRITE

from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.common.stream cimport wire_put_reply
from forwarder.scif.core.endpoint cimport Endpoint, Window, endpoint_release
from forwarder.scif.core.table cimport table_find_key
from forwarder.scif.direct.windows cimport window_at
from forwarder.scif.memory.page_export cimport pages_send
from pyx.includes.linux cimport pthread_rwlock_rdlock, pthread_rwlock_unlock
from pyx.includes.users cimport peer_is_our_user


cdef int send_windows(Endpoint* endpoint, const Order* order, Wire* wire) noexcept nogil:
    """With `wire` NULL it only checks the range."""
    cdef uint64_t done = 0, start, length
    cdef Window* window
    while done < order.length:
        window = window_at(endpoint, order.remote + done)
        if window == NULL:
            return -ENXIO
        if order.op & (PROT_READ | PROT_WRITE) & ~window.protection:
            return -EPERM
        start = order.remote + done - window.offset
        length = min(window.length - start, order.length - done)
        if wire != NULL:
            pages_send(wire, window.pages, start, length, done, window.protection & SCIF_PROT_WRITE)
        done += length
    return 0


cdef void lend_windows(Wire* wire, const Order* order) noexcept nogil:
    cdef Endpoint* endpoint = table_find_key(order.values)
    if endpoint == NULL:
        wire_put_reply(wire, order, -ECONNRESET)
        return
    pthread_rwlock_rdlock(&endpoint.window_lock)
    # A file holds more than one window, and whoever has it can write it.
    cdef int result = (send_windows(endpoint, order, NULL) if peer_is_our_user(wire.socket)
                       else -EOPNOTSUPP)
    wire_put_reply(wire, order, result)
    if result == 0:
        send_windows(endpoint, order, wire)
    pthread_rwlock_unlock(&endpoint.window_lock)
    endpoint_release(endpoint)
