"""Calls under way. No thread waits for replies: any caller that waits takes them for all."""
from libc.errno cimport EINPROGRESS, EINTR, EMSGSIZE, EPROTO, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.engine.submit.request cimport plain_transfer
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_FOREVER, SKIFF_MAX_TEXT, SKIFF_RECV, SKIFF_SEND, SKIFF_UNBOUNDED,
    skiff_post, skiff_request, skiff_request_done, skiff_request_free, skiff_request_length,
    skiff_request_wait, skiff_transfer, skiff_window_close, skiff_window_shutdown,
)
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.service_api cimport MAX_INLINE, SKIFF_TEXT, skiff_times
from pyx.includes.threads cimport futex_wait, futex_wake, now
from pyx.service.model cimport FORGET, HAS_WINDOWS, MAX_INLINE_FIRST, BusyBuffer, Header, Result
from pyx.service.values cimport unpack_results

cdef const double RELEASE_TIMEOUT = 1.0

cdef enum:
    SMALL_MESSAGE = 1024
    MAX_MESSAGE = MAX_INLINE_FIRST + MAX_INLINE


cdef int wait_for_request(Service* service, skiff_request* request, double limit) noexcept nogil:
    if limit == 0:
        return skiff_request_wait(request, 0)
    cdef double timeout = SKIFF_FOREVER if limit == INFINITY else max(limit - now(), 0.0)
    pthread_mutex_unlock(&service.lock)
    cdef int result = skiff_request_wait(request, timeout)
    pthread_mutex_lock(&service.lock)
    return result


cdef void free_idle_buffers(Service* service) noexcept nogil:
    while service.busy_buffers != NULL and skiff_request_done(service.busy_buffers.request):
        busy, service.busy_buffers = service.busy_buffers, service.busy_buffers.next
        skiff_request_free(busy.request)
        free(busy.data)
        free(busy)


cdef void free_when_done(Service* service, skiff_request* request, void* data) noexcept nogil:
    cdef BusyBuffer* busy = <BusyBuffer*>malloc(sizeof(BusyBuffer)) if request != NULL else NULL
    if busy == NULL:
        skiff_request_free(request)
        free(data)
        return
    busy[0] = BusyBuffer(NULL, request, data)
    (&service.last_busy_buffer.next if service.busy_buffers != NULL
     else &service.busy_buffers)[0] = busy
    service.last_busy_buffer = busy
    free_idle_buffers(service)


cdef int send_message(Service* service, char* message, uint64_t length) noexcept nogil:
    cdef skiff_transfer send = plain_transfer(SKIFF_SEND, 0, message, length)
    cdef skiff_request* request = NULL
    send.flags = SKIFF_UNBOUNDED
    cdef int result = skiff_post(service.endpoint, &send, &request)
    free_when_done(service, request, message)
    return result


cdef void forget(Service* service, uint64_t id) noexcept nogil:
    cdef Header* header = <Header*>calloc(1, sizeof(Header))
    if header != NULL:
        header.kind, header.id, header.times[0] = FORGET, id, now()
        send_message(service, <char*>header, sizeof(Header))


cdef void reply_open(Reply* reply) noexcept nogil:
    cdef Service* service = reply.service
    (&service.newest.next_open if service.oldest != NULL else &service.oldest)[0] = reply
    service.newest, reply.is_open = reply, True


cdef Reply* take_open(Service* service, uint64_t id) noexcept nogil:
    cdef Reply* before = NULL
    cdef Reply* reply = service.oldest
    while reply != NULL and reply.id != id:
        before, reply = reply, reply.next_open
    if reply != NULL:
        (&before.next_open if before != NULL else &service.oldest)[0] = reply.next_open
        service.newest, reply.is_open = before if service.newest == reply else service.newest, False
    return reply


cdef void close_windows(Reply* reply, double timeout) noexcept nogil:
    while reply.window_count:
        reply.window_count -= 1
        window = reply.windows[reply.window_count]
        if timeout:
            pthread_mutex_unlock(&reply.service.lock)
        skiff_window_shutdown(window, timeout)
        skiff_window_close(window)
        if timeout:
            pthread_mutex_lock(&reply.service.lock)


cdef void record_result(Reply* reply, int result) noexcept nogil:
    if result < 0 and reply.status == 0:
        reply.status = result
        snprintf(reply.error, SKIFF_MAX_TEXT, "%.*s", SKIFF_MAX_TEXT - 1, last_error())


cdef void fail_open_calls(Service* service, int result) noexcept nogil:
    cdef Reply* reply = service.oldest
    while reply != NULL:
        record_result(reply, result)
        reply.is_open, reply = False, reply.next_open
    service.oldest = NULL


cdef void abandon(Reply* reply) noexcept nogil:
    if reply.is_open:
        take_open(reply.service, reply.id)
        forget(reply.service, reply.id)
    close_windows(reply, 0)


cdef void reply_fail(Reply* reply, int result) noexcept nogil:
    if reply.is_open:
        record_result(reply, result)
        abandon(reply)


cdef int miss_deadline(const Reply* reply) noexcept nogil:
    return fail(ETIMEDOUT, "%s missed its deadline", reply.function)


cdef int check_deadline(Reply* reply, const Header* header) noexcept nogil:
    """Goes by the daemon's times, so the time that a reply waits to be taken does not count."""
    cdef double left = (reply.deadline - reply.posted - header.times[0] - header.times[1]
                        - header.times[2])
    reply.deadline = now() + left
    return miss_deadline(reply) if left < 0 and not header.detail else 0


cdef int refusal(int code, const Result* text) noexcept nogil:
    cdef bint is_text = text.value.kind == SKIFF_TEXT and text.fetched == NULL
    return fail(EPROTO if code == 0 or code == EINPROGRESS else code, "%s",
                <const char*>text.value.data if is_text else <const char*>"")


cdef void take_reply(Service* service, char* message, uint64_t length) noexcept nogil:
    cdef Header header = (<Header*>message)[0]
    cdef Reply* reply = take_open(service, header.id)
    if reply == NULL:
        free(message)
    else:
        reply.message = message
        reply.times = skiff_times(header.times[0], header.times[1], header.times[2])
        record_result(reply, check_deadline(reply, &header) or unpack_results(reply, length))
        if header.detail and reply.status == 0:
            reply.is_refused = True
            record_result(reply, refusal(header.detail % 4096, &reply.results[0]))
        if not reply.waits_for_release:
            close_windows(reply, 0)
    if header.flags & HAS_WINDOWS:
        forget(service, header.id)  # which takes effect after the reads


cdef int post_receive(Service* service, uint64_t capacity) noexcept nogil:
    skiff_request_free(service.receive)
    free(service.receive_buffer)
    service.receive, service.receive_buffer = NULL, <char*>malloc(capacity)
    if service.receive_buffer == NULL:
        return fail_memory()
    cdef skiff_transfer transfer = plain_transfer(SKIFF_RECV, 0, service.receive_buffer, capacity)
    transfer.flags = SKIFF_AWAITED | SKIFF_UNBOUNDED
    return skiff_post(service.endpoint, &transfer, &service.receive)


cdef int receive_message(Service* service, double limit) noexcept nogil:
    cdef int result = post_receive(service, SMALL_MESSAGE) if service.receive == NULL else 0
    result = result or wait_for_request(service, service.receive, limit)
    while result == -EMSGSIZE and skiff_request_length(service.receive) <= MAX_MESSAGE:
        result = (post_receive(service, skiff_request_length(service.receive))
                  or wait_for_request(service, service.receive, limit))
    if result == -ETIMEDOUT or result == -EINTR:
        return result
    cdef uint64_t length = skiff_request_length(service.receive)
    skiff_request_free(service.receive)
    service.receive = NULL
    if result == -EMSGSIZE or (result == 0 and length < sizeof(Header)):
        return fail(EPROTO, "the daemon's reply is malformed")
    if result == 0:
        message, service.receive_buffer = service.receive_buffer, NULL
        take_reply(service, message, length)
    return result


cdef bint receive_reply(Service* service, double limit) noexcept nogil:
    cdef int changes = service.changes, result
    if service.is_receiving and limit == 0:
        return False
    if service.is_receiving:
        pthread_mutex_unlock(&service.lock)
        result = futex_wait(&service.changes, changes, limit)
        pthread_mutex_lock(&service.lock)
        return result == 0
    service.is_receiving = True
    result = receive_message(service, limit)
    cdef bint has_timed_out = result == -ETIMEDOUT or result == -EINTR
    if result < 0 and not has_timed_out:
        fail_open_calls(service, result)
    service.is_receiving = False
    if limit != 0:  # or we have kept the lock, and no thread has come to wait for us
        service.changes += 1
        futex_wake(&service.changes)
    return not has_timed_out


cdef bint wait_for_results(Reply* reply, double limit) noexcept nogil:
    cdef unsigned at
    cdef int result
    for at in range(0 if reply.status else reply.result_count):
        if reply.results[at].read != NULL:
            result = wait_for_request(reply.service, reply.results[at].read, limit)
            if result == -ETIMEDOUT or result == -EINTR:
                return False
            if not reply.is_complete:  # by another thread
                record_result(reply, result)
    return True


cdef bint reply_complete(Reply* reply, double limit, double since) noexcept nogil:
    cdef skiff_times* times = &reply.times
    while reply.is_open and receive_reply(reply.service, min(limit, reply.deadline)):
        pass
    cdef bint is_ready = not reply.is_open and wait_for_results(reply, min(limit, reply.deadline))
    if reply.is_complete:
        return True
    if not is_ready:
        if now() < reply.deadline:
            return False
        record_result(reply, miss_deadline(reply))
    elif reply.message != NULL:
        # A reply that has arrived before anyone waits for it is no longer in transfer.
        since = max(since, reply.posted + times.transfer + times.queue + times.compute)
        times.transfer += max(now() - since, 0.0)
    reply.is_complete = True
    if reply.message != NULL:
        close_windows(reply, RELEASE_TIMEOUT)
    abandon(reply)
    return True


cdef void reply_destroy(Reply* reply) noexcept nogil:
    cdef unsigned at
    abandon(reply)
    for at in range(reply.result_count):
        free_when_done(reply.service, reply.results[at].read, reply.results[at].fetched)
    reply.service.references -= 1
    free(reply.results)
    free(reply.message)
    free(reply.windows)
    free(reply.function)
    free(reply)
