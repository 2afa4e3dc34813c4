"""A call's life. No thread stands by for replies: whoever waits takes them, for the others too."""
from libc.errno cimport EINTR, EMSGSIZE, EPROTO, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc, realloc

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.engine.submit.request cimport plain_transfer
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_MAX_TEXT, SKIFF_SEND, SKIFF_UNBOUNDED, skiff_post, skiff_recv,
    skiff_request, skiff_request_done, skiff_request_free, skiff_request_wait, skiff_transfer,
    skiff_window_close, skiff_window_withdraw,
)
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.service_api cimport SKIFF_TEXT, skiff_times
from pyx.includes.threads cimport futex_wait, futex_wake, now
from pyx.service.model cimport FORGET, HAS_WINDOWS, MOST_INLINE, MOST_INLINE_FIRST, Header, Parcel
from pyx.service.values cimport unpack_results

cdef enum:
    SMALL_MESSAGE = 1024
    LONGEST_MESSAGE = MOST_INLINE_FIRST + MOST_INLINE


cdef double timeout_until(double limit) noexcept nogil:
    return SKIFF_FOREVER if limit == INFINITY else max(limit - now(), 0.0)


cdef void free_parcels(Service* service) noexcept nogil:
    while service.parcels != NULL and skiff_request_done(service.parcels.request):
        parcel, service.parcels = service.parcels, service.parcels.next
        skiff_request_free(parcel.request)
        free(parcel.data)
        free(parcel)


cdef void free_when_done(Service* service, skiff_request* request, void* data) noexcept nogil:
    cdef Parcel* parcel = <Parcel*>malloc(sizeof(Parcel)) if request != NULL else NULL
    if parcel == NULL:
        skiff_request_free(request)
        free(data)
        return
    parcel[0] = Parcel(NULL, request, data)
    (&service.last_parcel.next if service.parcels != NULL else &service.parcels)[0] = parcel
    service.last_parcel = parcel
    free_parcels(service)


cdef int send_message(Service* service, char* message, uint64_t length) noexcept nogil:
    cdef skiff_transfer send = plain_transfer(SKIFF_SEND, 0, message, length)
    cdef skiff_request* request = NULL
    send.flags = SKIFF_UNBOUNDED
    cdef int result = skiff_post(service.link, &send, &request)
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


cdef void take_back_windows(Reply* reply) noexcept nogil:
    while reply.window_count:
        reply.window_count -= 1
        skiff_window_withdraw(reply.windows[reply.window_count], 0)
        skiff_window_close(reply.windows[reply.window_count])


cdef void note_result(Reply* reply, int result) noexcept nogil:
    if result < 0 and reply.status == 0:
        reply.status = result
        snprintf(reply.error, SKIFF_MAX_TEXT, "%.*s", SKIFF_MAX_TEXT - 1, last_error())


cdef void fail_open_calls(Service* service, int result) noexcept nogil:
    cdef Reply* reply = service.oldest
    while reply != NULL:
        note_result(reply, result)
        reply.is_open, reply = False, reply.next_open
    service.oldest = NULL


cdef void give_up(Reply* reply) noexcept nogil:
    if reply.is_open:
        take_open(reply.service, reply.id)
        forget(reply.service, reply.id)
    take_back_windows(reply)


cdef int miss_deadline(const Reply* reply) noexcept nogil:
    return fail(ETIMEDOUT, "%s missed its deadline", reply.function)


cdef int judge_reply(Reply* reply, const Header* header) noexcept nogil:
    """The time for which it has lain here unasked for does not count."""
    cdef double left = (reply.deadline - reply.posted - header.times[0] - header.times[1]
                        - header.times[2])
    reply.deadline = now() + left
    return miss_deadline(reply) if left < 0 and not header.detail else 0


cdef void take_reply(Service* service, char* message, uint64_t length) noexcept nogil:
    cdef Header header = (<Header*>message)[0]
    cdef Reply* reply = take_open(service, header.id)
    if reply == NULL:
        free(message)
    else:
        reply.message = message
        reply.times = skiff_times(header.times[0], header.times[1], header.times[2])
        note_result(reply, judge_reply(reply, &header) or unpack_results(reply, length))
        if header.detail and reply.status == 0:
            text = &reply.results[0].value
            note_result(reply, fail(header.detail % 4096 or EPROTO, "%s", <const char*>text.data
                                    if text.kind == SKIFF_TEXT and not reply.results[0].fetched
                                    else <const char*>""))
        take_back_windows(reply)
    if header.flags & HAS_WINDOWS:
        forget(service, header.id)  # which takes effect after the reads


cdef int receive(Service* service, double limit, char** message, uint64_t* length) noexcept nogil:
    cdef int result = -EMSGSIZE
    length[0] = SMALL_MESSAGE
    while result == -EMSGSIZE and length[0] <= LONGEST_MESSAGE:
        grown = <char*>realloc(message[0], length[0])
        if grown == NULL:
            return fail_memory()
        message[0] = grown
        result = skiff_recv(service.link, grown, length[0], timeout_until(limit), length)
    if result == -EMSGSIZE or (result == 0 and length[0] < sizeof(Header)):
        return fail(EPROTO, "the daemon's reply is malformed")
    return result


cdef bint look_for_reply(Service* service, double limit) noexcept nogil:
    """False if the time ran out."""
    cdef char* message = NULL
    cdef uint64_t length = 0
    cdef int changes = service.changes, result
    cdef bint reads = not service.reading
    service.reading = True
    pthread_mutex_unlock(&service.lock)
    result = (receive(service, limit, &message, &length) if reads
              else futex_wait(&service.changes, changes, limit))
    pthread_mutex_lock(&service.lock)
    if not reads:
        return result != -ETIMEDOUT
    if result == 0:
        take_reply(service, message, length)
    else:
        free(message)
    if result < 0 and result not in (-ETIMEDOUT, -EINTR):
        fail_open_calls(service, result)
    service.reading = False
    service.changes += 1
    futex_wake(&service.changes)
    return result != -ETIMEDOUT


cdef bint await_results(Reply* reply, double limit) noexcept nogil:
    cdef unsigned at
    cdef int result
    for at in range(0 if reply.status else reply.result_count):
        read = reply.results[at].read
        result = -EINTR
        if read == NULL:
            continue
        pthread_mutex_unlock(&reply.service.lock)
        while result == -EINTR:
            result = skiff_request_wait(read, timeout_until(limit))
        pthread_mutex_lock(&reply.service.lock)
        if result == -ETIMEDOUT:
            return False
        note_result(reply, result)
    return True


cdef bint reply_settle(Reply* reply, double limit) noexcept nogil:
    cdef double began = now()
    cdef skiff_times* times = &reply.times
    if reply.is_settled:
        return True
    while reply.is_open and look_for_reply(reply.service, min(limit, reply.deadline)):
        pass
    if reply.is_open or not await_results(reply, min(limit, reply.deadline)):
        if now() < reply.deadline:
            return False
        note_result(reply, miss_deadline(reply))
    elif reply.message != NULL:
        # A reply that lies here before anyone asks for it is no longer in transfer.
        began = max(began, reply.posted + times.transfer + times.queue + times.compute)
        times.transfer += max(now() - began, 0.0)
    give_up(reply)
    reply.is_settled = True
    return True


cdef void reply_destroy(Reply* reply) noexcept nogil:
    cdef unsigned at
    give_up(reply)
    for at in range(reply.result_count):
        free_when_done(reply.service, reply.results[at].read, reply.results[at].fetched)
    reply.service.holds -= 1
    free(reply.results)
    free(reply.message)
    free(reply.windows)
    free(reply.function)
    free(reply)
