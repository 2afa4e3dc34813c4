# Whole messages. A receive that has taken one is never thrown away, whatever interrupts it.

cdef enum:
    SMALL_MESSAGE = 448  # a bytes object of this size still comes from CPython's fast allocator


cdef Pending start_send(Endpoint endpoint, object data, uint32_t flags):
    cdef skiff_transfer transfer
    begin_transfer(&transfer, SKIFF_SEND, flags)
    if type(data) is bytes:
        transfer.local = PyBytes_AS_STRING(data)
        transfer.length = PyBytes_GET_SIZE(data)
        return post(endpoint, &transfer, data)
    cdef LocalArray local
    array = local_array(data, False, &local)
    if local.place != NULL:
        raise TypeError(
            "a message must be in host memory, and this array is on a device; "
            "copy it to the CPU, or write it to a window"
        )
    require_contiguous(&local, "a message")
    transfer.local = local.data
    transfer.length = bytes_of(&local)
    return with_buffer(post(endpoint, &transfer, array), array, flags)


cdef Pending start_receive(Endpoint endpoint, Py_ssize_t capacity, uint32_t flags):
    cdef skiff_transfer transfer
    if 0 < endpoint.max_message < <uint64_t>capacity:
        endpoint.disconnect()
        raise ConnectionError(f"the peer broke the protocol with a message of {capacity} bytes")
    buffer = PyBytes_FromStringAndSize(NULL, capacity)
    begin_transfer(&transfer, SKIFF_RECV, flags)
    transfer.local = PyBytes_AS_STRING(buffer)
    transfer.length = capacity
    return post(endpoint, &transfer, buffer)


cdef bytes message_of(Pending receive):
    """What a finished receive holds, or None if the message needs a larger buffer."""
    cdef Py_ssize_t length = skiff_request_length(receive.handle)
    if length > PyBytes_GET_SIZE(receive.buffer):
        return None
    return (<bytes>receive.buffer)[:length]


cdef int save_if_received(Endpoint endpoint, Pending receive) except -1:
    """Saves, for the next `recv`, a message that arrived as its receiver was interrupted."""
    if receive.cancel() >= 0:
        endpoint.saved_messages.append(message_of(receive))
        wake_tasks(endpoint)


cdef bytes receive_now(Endpoint endpoint, double timeout):
    cdef double deadline = deadline_after(timeout)
    cdef Py_ssize_t capacity = SMALL_MESSAGE
    cdef Pending receive
    while not endpoint.saved_messages:
        receive = start_receive(endpoint, capacity, SKIFF_AWAITED)
        try:
            finish(receive, timeout, "a message")
            PyErr_CheckSignals()  # after the return, Ctrl-C would take the message with it
        except BaseException:
            save_if_received(endpoint, receive)
            raise
        message = message_of(receive)
        if message is not None:
            return message
        capacity = skiff_request_length(receive.handle)
        timeout = time_left(deadline)
    return endpoint.saved_messages.pop(0)


cdef bint has_message(Endpoint endpoint) except -1:
    """Also true once the endpoint has ended, so that a receive reports why."""
    if endpoint.saved_messages:
        return True
    return skiff_state(endpoint.handle) & (SKIFF_CAN_RECV | SKIFF_ENDED) != 0


async def _receive(Endpoint endpoint, double timeout):
    cdef double deadline = deadline_after(timeout)
    cdef Py_ssize_t capacity = SMALL_MESSAGE
    cdef Pending receive
    # A task that sleeps with no receive posted leaves messages queued when it is cancelled.
    if not await _wait_until(endpoint, lambda: has_message(endpoint), timeout):
        raise timed_out("a message")
    while not endpoint.saved_messages:
        receive = start_receive(endpoint, capacity, 0)
        try:
            await _finish(endpoint, receive, time_left(deadline), "a message")
        except BaseException:
            save_if_received(endpoint, receive)
            raise
        message = message_of(receive)
        if message is not None:
            return message
        capacity = skiff_request_length(receive.handle)
    return endpoint.saved_messages.pop(0)


cdef extern from "<semaphore.h>" nogil:
    ctypedef struct sem_t:
        pass
    int sem_init(sem_t* semaphore, int is_shared, unsigned value)
    int sem_post(sem_t* semaphore)
    int sem_wait(sem_t* semaphore)


cdef void wake_for_message(void* semaphore, unsigned state) noexcept nogil:
    if state & (SKIFF_CAN_RECV | SKIFF_ENDED):
        sem_post(<sem_t*>semaphore)


def idle_until_message(Endpoint endpoint not None):
    """Unlike `recv` it never disconnects a frozen peer, and unlike `fileno` slows no later call."""
    cdef skiff_watcher* watcher
    cdef sem_t woken
    sem_init(&woken, False, 0)
    check(skiff_watch(endpoint.handle, 0, wake_for_message, &woken, &watcher))
    with nogil:
        while sem_wait(&woken) < 0:
            pass
        skiff_unwatch(watcher)


def limit_messages(Endpoint endpoint not None, uint64_t max_length):
    """A longer message then ends the connection, before any memory is taken for it."""
    endpoint.max_message = max_length


def is_drained(Endpoint endpoint not None):
    """Whether the connection has ended, and no message is left."""
    return (not endpoint.saved_messages
            and (skiff_state(endpoint.handle) & (SKIFF_CAN_RECV | SKIFF_ENDED) == SKIFF_ENDED))
