"""The calls of skiff_service.h, and the private ones of service_api.pxd."""
from libc.errno cimport EBADF, EINPROGRESS, EINVAL, ENOENT, EOPNOTSUPP
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset, strcmp, strdup, strlen

from pyx.base.errors cimport fail, fail_memory
from pyx.base.fork cimport check_generation, current_generation
from pyx.base.system cimport deadline_after
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_MAX_NAME, skiff_close, skiff_connect, skiff_describe, skiff_endpoint,
    skiff_endpoint_info, skiff_options, skiff_request_done, skiff_request_free, skiff_settings,
    skiff_shutdown,
)
from pyx.includes.linux cimport ECANCELED, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.service_api cimport (
    CALL_BLOCKS, CALL_IS_OFFER, MAX_INLINE, ReplyInfo, skiff_reply, skiff_service, skiff_times,
    skiff_value,
)
from pyx.includes.threads cimport now
from pyx.service.model cimport ALONE, CALL, MAX_INLINE_FIRST, NEWEST, TUPLE, Header, Reply, Service
from pyx.service.replies cimport (
    close_windows, fail_open_calls, forget, free_idle_buffers, receive_reply, reply_complete,
    reply_destroy, reply_fail, reply_open, send_message,
)
from pyx.service.values cimport pack_call


cdef const double HANDOVER_TIMEOUT = 0.001

cdef enum:
    MAX_OFFERS_HELD = 8


cdef extern from *:
    const char* PRIVATE_DATA '"skiff service client 1"'


cdef int lock_service(Service* service) noexcept nogil:
    if service == NULL:
        return fail(EINVAL, "the service or the reply is NULL")
    return check_generation(service.generation) or pthread_mutex_lock(&service.lock)


cdef void unlock_service(Service* service) noexcept nogil:
    """Frees the service if nothing refers to it any more."""
    cdef bint is_last = service.references == 0
    pthread_mutex_unlock(&service.lock)
    if not is_last:
        return
    while service.busy_buffers != NULL:
        busy, service.busy_buffers = service.busy_buffers, service.busy_buffers.next
        skiff_request_free(busy.request)
        free(busy.data)
        free(busy)
    skiff_request_free(service.receive)
    free(service.receive_buffer)
    if service.owns_endpoint:
        skiff_close(service.endpoint)
    free(service)


cdef public int skiff_service_attach(skiff_endpoint* endpoint, skiff_service** out) noexcept nogil:
    cdef Service* service = <Service*>calloc(1, sizeof(Service))
    if service == NULL:
        return fail_memory()
    service.endpoint, service.generation, service.references = endpoint, current_generation(), 1
    out[0] = <skiff_service*>service
    return 0


cdef public int skiff_service_connect(const char* address, const skiff_settings* settings,
                                      double timeout, skiff_service** out) noexcept nogil:
    cdef skiff_options options = skiff_options(sizeof(skiff_options), 0, settings, 0, -1,
                                               PRIVATE_DATA, strlen(PRIVATE_DATA))
    cdef skiff_endpoint_info info
    cdef skiff_endpoint* endpoint = NULL
    info.size = sizeof(info)
    cdef int result = skiff_connect(address, &options, timeout, &endpoint)
    if result < 0:
        return result
    if skiff_describe(endpoint, &info) < 0 or not info.workspace[0]:
        skiff_close(endpoint)
        return fail(EOPNOTSUPP,
                    "%s is a program's listener, and no daemon; run `skiff serve` there", address)
    if skiff_service_attach(endpoint, out) < 0:
        skiff_close(endpoint)
        return fail_memory()
    (<Service*>out[0]).owns_endpoint = True
    return 0


cdef public void skiff_service_abort(skiff_service* handle) noexcept nogil:
    cdef Service* service = <Service*>handle
    if lock_service(service) == 0:
        fail_open_calls(service, fail(EBADF, "the service was closed"))
        unlock_service(service)


cdef public void skiff_service_close(skiff_service* handle) noexcept nogil:
    cdef Service* service = <Service*>handle
    if service == NULL or lock_service(service) < 0:
        return
    fail_open_calls(service, fail(EBADF, "the service was closed"))
    if service.owns_endpoint:
        skiff_shutdown(service.endpoint, 0)
    while service.offered != NULL:
        reply, service.offered = service.offered, service.offered.next_offered
        reply_destroy(reply)
    service.references -= 1
    unlock_service(service)


cdef int send_call(Reply* reply, const skiff_value* arguments, uint32_t count,
                   unsigned* taken) noexcept nogil:
    cdef char* message = NULL
    cdef uint64_t length = 0
    cdef bint is_offer = reply.mode & CALL_IS_OFFER
    cdef bint is_first = reply.service.oldest == NULL and not is_offer
    cdef unsigned flags = (NEWEST if is_offer
                           else ALONE if is_first and reply.mode & CALL_BLOCKS else 0)
    cdef int result = pack_call(reply, arguments, count,
                                MAX_INLINE_FIRST if is_first else MAX_INLINE, &message, &length,
                                taken)
    if result < 0:
        free(message)
        return result
    if length > MAX_INLINE:
        forget(reply.service, 0)  # by which the daemon times how long the call takes to arrive
    cdef Header* header = <Header*>message
    header.kind, header.flags, header.count, header.id = CALL, flags, count, reply.id
    header.detail, header.times[0] = strlen(reply.function), now()
    header.times[1] = reply.deadline - header.times[0]
    result = send_message(reply.service, message, length)
    if result == 0:
        reply_open(reply)
    return result


cdef int post(Service* service, const char* function, const skiff_value* arguments, uint32_t count,
              double timeout, unsigned mode, Reply** out, unsigned* taken) noexcept nogil:
    if function == NULL or strlen(function) >= SKIFF_MAX_NAME or (count and arguments == NULL):
        return fail(EINVAL, "a call needs a name of at most 255 bytes, and its arguments")
    cdef Reply* reply = <Reply*>calloc(1, sizeof(Reply))
    if reply == NULL:
        return fail_memory()
    service.references, service.last_id = service.references + 1, service.last_id + 1
    reply.service, reply.id, reply.function = service, service.last_id, strdup(function)
    reply.mode, reply.posted, reply.deadline = mode, now(), deadline_after(timeout)
    cdef int result = (fail_memory() if reply.function == NULL
                       else send_call(reply, arguments, count, taken))
    if result < 0:
        reply_destroy(reply)
    else:
        out[0] = reply
    return result


cdef Reply** drop_stale(Service* service, const char* function) noexcept nogil:
    """Returns the link to the latest offered call that has ended, or NULL.

    It keeps the lock throughout, since another thread's offer would change the list.
    """
    cdef Reply** link = &service.offered
    cdef Reply** latest = NULL
    cdef Reply* newer = NULL
    cdef unsigned waiting = 0
    while link[0] != NULL:
        reply = link[0]
        if strcmp(reply.function, function) == 0:
            if latest == NULL and (waiting == 0 or not reply.is_open or reply.deadline < now()):
                reply_complete(reply, 0, now())
            if reply.is_open and latest == NULL:
                # Older offers give up their copies. Not the oldest: the daemon may be fetching it.
                if waiting > MAX_OFFERS_HELD:
                    close_windows(newer, 0)
                waiting += 1
                newer = reply
            if latest != NULL or (reply.is_complete and reply.status == -ECANCELED):
                link[0] = reply.next_offered
                reply_destroy(reply)
                continue
            latest = link if reply.is_complete else NULL
        link = &reply.next_offered
    free_idle_buffers(service)
    return latest


cdef public int skiff_service_start(skiff_service* handle, const char* function,
                                    const skiff_value* arguments, uint32_t count, double timeout,
                                    unsigned mode, skiff_reply** out) noexcept nogil:
    cdef Service* service = <Service*>handle
    cdef Reply* reply = NULL
    cdef unsigned taken = 0, at
    cdef int result = lock_service(service)
    if result == 0:
        result = post(service, function, arguments, count, timeout, mode, &reply, &taken)
        if mode & CALL_IS_OFFER and reply != NULL:
            reply.next_offered, service.offered = service.offered, reply
            drop_stale(service, function)
        unlock_service(service)
    if not mode & CALL_IS_OFFER:
        out[0] = <skiff_reply*>reply
    for at in range(taken, count if arguments != NULL else 0):
        if arguments[at].release != NULL:
            arguments[at].release(arguments[at].context)
    return result


cdef public int skiff_service_post(skiff_service* service, const char* function,
                                   const skiff_value* arguments, uint32_t count, double timeout,
                                   skiff_reply** reply) noexcept nogil:
    return skiff_service_start(service, function, arguments, count, timeout, 0, reply)


cdef public int skiff_service_offer(skiff_service* service, const char* function,
                                    const skiff_value* arguments, uint32_t count,
                                    double timeout) noexcept nogil:
    return skiff_service_start(service, function, arguments, count, timeout, CALL_IS_OFFER, NULL)


cdef public int skiff_service_newest(skiff_service* handle, const char* function,
                                     skiff_reply** out) noexcept nogil:
    cdef Service* service = <Service*>handle
    out[0] = NULL
    if function == NULL:
        return fail(EINVAL, "the name is NULL")
    cdef int result = lock_service(service)
    if result < 0:
        return result
    cdef Reply** link = drop_stale(service, function)
    if link != NULL:
        out[0], link[0] = <skiff_reply*>link[0], link[0].next_offered
    unlock_service(service)
    return link != NULL


cdef public void skiff_service_poll(skiff_service* handle) noexcept nogil:
    cdef Service* service = <Service*>handle
    if lock_service(service) < 0:
        return
    # If another thread is about to take the message, we wait for it: no later event would tell us.
    while service.oldest != NULL and skiff_request_done(service.receive):
        receive_reply(service, now() + HANDOVER_TIMEOUT if service.is_receiving else 0)
    unlock_service(service)


cdef int wait(Reply* reply, double limit, double since) noexcept nogil:
    cdef int result = lock_service(reply.service if reply != NULL else NULL)
    if result < 0:
        return result
    if not reply_complete(reply, limit, since):
        result = fail(EINPROGRESS, "the call of %s goes on", reply.function)
    else:
        result = fail(-reply.status, "%s", reply.error) if reply.status else reply.result_count
    unlock_service(reply.service)
    return result


cdef public int skiff_reply_wait_step(skiff_reply* reply, double timeout,
                                      double since) noexcept nogil:
    return wait(<Reply*>reply, deadline_after(timeout), since)


cdef public int skiff_reply_wait(skiff_reply* handle, double timeout) noexcept nogil:
    cdef Reply* reply = <Reply*>handle
    cdef double since = now(), limit = deadline_after(timeout)
    cdef int result = wait(reply, limit, since)
    while result == -EINPROGRESS and now() < limit:
        result = wait(reply, limit, since)
    return result


cdef public void skiff_reply_cancel(skiff_reply* handle) noexcept nogil:
    cdef Reply* reply = <Reply*>handle
    if lock_service(reply.service) == 0:
        reply_fail(reply, fail(ECANCELED, "the call of %s was cancelled", reply.function))
        unlock_service(reply.service)


cdef public void skiff_reply_info(skiff_reply* handle, ReplyInfo* info) noexcept nogil:
    cdef Reply* reply = <Reply*>handle
    cdef unsigned at
    memset(info, 0, sizeof(ReplyInfo))
    info.is_ready = True  # in a forked child, where a wait fails at once
    if lock_service(reply.service) < 0:
        return
    info.deadline, info.times, info.count = reply.deadline, reply.times, reply.result_count
    info.is_answered, info.is_refused = reply.message != NULL, reply.is_refused
    info.is_tuple = info.is_answered and (<Header*>reply.message).flags & TUPLE
    info.is_ready = not reply.is_open
    for at in range(0 if reply.status else reply.result_count):
        info.is_ready = info.is_ready and skiff_request_done(reply.results[at].read)
    unlock_service(reply.service)


cdef public int skiff_service_call(skiff_service* service, const char* function,
                                   const skiff_value* arguments, uint32_t count, double timeout,
                                   skiff_reply** out) noexcept nogil:
    cdef int result = (skiff_service_post(service, function, arguments, count, timeout, out)
                       or skiff_reply_wait(out[0], SKIFF_FOREVER))
    if result < 0:
        skiff_reply_free(out[0])
        out[0] = NULL
    return result


cdef public int skiff_reply_value(const skiff_reply* handle, uint32_t index,
                                  skiff_value* value) noexcept nogil:
    cdef const Reply* reply = <const Reply*>handle
    if reply == NULL or not reply.is_complete or reply.status:
        return fail(EINVAL, "only a call that skiff_reply_wait has seen succeed has results")
    if index >= reply.result_count:
        return fail(ENOENT, "%s has %u results", reply.function, reply.result_count)
    value[0] = reply.results[index].value
    return 0


cdef public const skiff_value* skiff_reply_peek(skiff_reply* reply, uint32_t index) noexcept nogil:
    return &(<Reply*>reply).results[index].value


cdef public void* skiff_reply_take_data(skiff_reply* reply, uint32_t index) noexcept nogil:
    cdef void* data = (<Reply*>reply).results[index].fetched
    (<Reply*>reply).results[index].fetched = NULL
    return data


cdef public void skiff_reply_times(const skiff_reply* reply, skiff_times* times) noexcept nogil:
    times[0] = (<const Reply*>reply).times if reply != NULL else skiff_times(0, 0, 0)


cdef public void skiff_reply_free(skiff_reply* handle) noexcept nogil:
    cdef Service* service = (<Reply*>handle).service if handle != NULL else NULL
    if service != NULL and lock_service(service) == 0:
        reply_destroy(<Reply*>handle)
        unlock_service(service)
