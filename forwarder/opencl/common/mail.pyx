"""Batches as messages, and bulk data as RMA."""
from libc.errno cimport EINTR, EMSGSIZE, ENOMEM
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from forwarder.engine cimport transfer_init
from forwarder.opencl.common.records cimport bytes_reserve
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_NOTIFY, SKIFF_READ, SKIFF_SEND, SKIFF_UNBOUNDED, SKIFF_WRITE,
    skiff_connect_wait, skiff_post, skiff_recv, skiff_remote_await, skiff_remote_info,
    skiff_request_done, skiff_request_free, skiff_run, skiff_shutdown, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add
from pyx.includes.threads cimport now

cdef enum:
    LONGEST_BATCH = 1 << 30
    ANNOUNCEMENT_SECONDS = 60


cdef skiff_transfer transfer_of(int kind, int flags, const void* data,
                                size_t length) noexcept nogil:
    cdef skiff_transfer transfer
    transfer_init(&transfer, kind)
    transfer.flags, transfer.local, transfer.length = flags, <void*>data, length
    return transfer


cdef void free_sent(Outbox* outbox) noexcept nogil:
    while outbox.oldest != NULL and skiff_request_done(outbox.oldest.request):
        parcel, outbox.oldest = outbox.oldest, outbox.oldest.next
        skiff_request_free(parcel.request)
        atomic_add(&outbox.unsent, -parcel.length)
        free(parcel.data)
        free(parcel)


cdef bint keep_until_sent(Outbox* outbox, skiff_request* request) noexcept nogil:
    cdef Parcel* parcel = <Parcel*>malloc(sizeof(Parcel))
    if parcel == NULL:
        skiff_request_free(request)
        return False
    parcel[0] = Parcel(NULL, request, outbox.batch.data, outbox.batch.length)
    atomic_add(&outbox.unsent, parcel.length)
    if outbox.oldest == NULL:
        outbox.oldest = parcel
    else:
        outbox.newest.next = parcel
    outbox.newest = parcel
    memset(&outbox.batch, 0, sizeof(Bytes))
    return True


cdef void outbox_flush(Outbox* outbox) noexcept nogil:
    cdef skiff_request* request = NULL
    if outbox.batch.length == 0 and not outbox.batch.failed:
        return
    cdef skiff_transfer send = transfer_of(SKIFF_SEND, SKIFF_UNBOUNDED, outbox.batch.data,
                                           outbox.batch.length)
    cdef int result = -ENOMEM if outbox.batch.failed else skiff_post(outbox.link, &send, &request)
    if result == -ENOMEM or (request != NULL and not keep_until_sent(outbox, request)):
        skiff_shutdown(outbox.link, 0)
    outbox.batch.length = 0
    free_sent(outbox)


cdef inline double time_left(double deadline) noexcept nogil:
    return max(deadline - now(), 0)


cdef int mail_receive(skiff_endpoint* link, Bytes* inbox, double timeout) noexcept nogil:
    cdef uint64_t length = 0
    cdef int result = -EINTR
    cdef double deadline = now() + timeout if timeout > 0 else 0
    inbox.length = 0
    while result == -EINTR or (result == -EMSGSIZE and length <= LONGEST_BATCH):
        if not bytes_reserve(inbox, length):
            return -ENOMEM
        length = inbox.capacity
        result = skiff_recv(link, inbox.data, inbox.capacity,
                            time_left(deadline) if timeout > 0 else timeout, &length)
    inbox.length = length if result == 0 else 0
    return result


cdef int mail_await_link(skiff_endpoint* link, double deadline) noexcept nogil:
    cdef int result = -EINTR
    while result == -EINTR:
        result = skiff_connect_wait(link, time_left(deadline))
    return result


cdef int run_on_window(skiff_endpoint* link, uint64_t window,
                       skiff_transfer transfer) noexcept nogil:
    cdef double deadline = now() + ANNOUNCEMENT_SECONDS
    cdef skiff_remote_info info
    cdef int result = -EINTR
    info.size, transfer.offset = sizeof(info), window
    while result == -EINTR:
        result = skiff_remote_await(link, window, time_left(deadline), &info)
    return result or skiff_run(link, &transfer, SKIFF_FOREVER)


cdef int deliver(skiff_endpoint* link, uint64_t window, const void* data,
                 size_t length) noexcept nogil:
    return run_on_window(link, window, transfer_of(SKIFF_WRITE, SKIFF_NOTIFY, data, length))


cdef int collect(skiff_endpoint* link, uint64_t window, void* data, size_t length) noexcept nogil:
    return (run_on_window(link, window, transfer_of(SKIFF_READ, 0, data, length))
            or deliver(link, window, NULL, 0))
