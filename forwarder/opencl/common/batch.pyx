"""Sends and receives batches as messages, and moves bulk data by RMA."""
from libc.errno cimport EINTR, EMSGSIZE, ENOMEM
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from forwarder.engine cimport transfer_init
from forwarder.opencl.common.serialize cimport bytes_reserve
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_NOTIFY, SKIFF_READ, SKIFF_SEND, SKIFF_UNBOUNDED, SKIFF_WRITE,
    skiff_connect_wait, skiff_post, skiff_recv, skiff_remote_await, skiff_remote_info,
    skiff_request_done, skiff_request_free, skiff_run, skiff_shutdown, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add
from pyx.includes.threads cimport now

cdef enum:
    MAX_BATCH = 1 << 30
    WINDOW_WAIT_SECONDS = 60


cdef skiff_transfer transfer_of(int kind, int flags, const void* data,
                                size_t length) noexcept nogil:
    cdef skiff_transfer transfer
    transfer_init(&transfer, kind)
    transfer.flags, transfer.local, transfer.length = flags, <void*>data, length
    return transfer


cdef void free_sent(TxQueue* tx) noexcept nogil:
    while tx.oldest != NULL and skiff_request_done(tx.oldest.request):
        posted, tx.oldest = tx.oldest, tx.oldest.next
        skiff_request_free(posted.request)
        atomic_add(&tx.unsent, -posted.length)
        free(posted.data)
        free(posted)


cdef bint keep_until_sent(TxQueue* tx, skiff_request* request) noexcept nogil:
    cdef PostedBatch* posted = <PostedBatch*>malloc(sizeof(PostedBatch))
    if posted == NULL:
        skiff_request_free(request)
        return False
    posted[0] = PostedBatch(NULL, request, tx.batch.data, tx.batch.length)
    atomic_add(&tx.unsent, posted.length)
    if tx.oldest == NULL:
        tx.oldest = posted
    else:
        tx.newest.next = posted
    tx.newest = posted
    memset(&tx.batch, 0, sizeof(Bytes))
    return True


cdef void batch_flush(TxQueue* tx) noexcept nogil:
    cdef skiff_request* request = NULL
    if tx.batch.length == 0 and not tx.batch.failed:
        return
    cdef skiff_transfer send = transfer_of(SKIFF_SEND, SKIFF_UNBOUNDED, tx.batch.data,
                                           tx.batch.length)
    cdef int result = -ENOMEM if tx.batch.failed else skiff_post(tx.endpoint, &send, &request)
    if result == -ENOMEM or (request != NULL and not keep_until_sent(tx, request)):
        skiff_shutdown(tx.endpoint, 0)
    tx.batch.length = 0
    free_sent(tx)


cdef inline double time_left(double deadline) noexcept nogil:
    return max(deadline - now(), 0)


cdef int batch_receive(skiff_endpoint* endpoint, Bytes* rx, double timeout) noexcept nogil:
    cdef uint64_t length = 0
    cdef int result = -EINTR
    cdef double deadline = now() + timeout if timeout > 0 else 0
    rx.length = 0
    while result == -EINTR or (result == -EMSGSIZE and length <= MAX_BATCH):
        if not bytes_reserve(rx, length):
            return -ENOMEM
        length = rx.capacity
        result = skiff_recv(endpoint, rx.data, rx.capacity,
                            time_left(deadline) if timeout > 0 else timeout, &length)
    rx.length = length if result == 0 else 0
    return result


cdef int wait_connected(skiff_endpoint* endpoint, double deadline) noexcept nogil:
    cdef int result = -EINTR
    while result == -EINTR:
        result = skiff_connect_wait(endpoint, time_left(deadline))
    return result


cdef int run_on_window(skiff_endpoint* endpoint, uint64_t window,
                       skiff_transfer transfer) noexcept nogil:
    cdef double deadline = now() + WINDOW_WAIT_SECONDS
    cdef skiff_remote_info info
    cdef int result = -EINTR
    info.size, transfer.offset = sizeof(info), window
    while result == -EINTR:
        result = skiff_remote_await(endpoint, window, time_left(deadline), &info)
    return result or skiff_run(endpoint, &transfer, SKIFF_FOREVER)


cdef int bulk_put(skiff_endpoint* endpoint, uint64_t window, const void* data,
                  size_t length) noexcept nogil:
    return run_on_window(endpoint, window, transfer_of(SKIFF_WRITE, SKIFF_NOTIFY, data, length))


cdef int bulk_get(skiff_endpoint* endpoint, uint64_t window, void* data,
                  size_t length) noexcept nogil:
    return (run_on_window(endpoint, window, transfer_of(SKIFF_READ, 0, data, length))
            or bulk_put(endpoint, window, NULL, 0))
