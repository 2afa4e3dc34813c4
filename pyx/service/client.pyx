"""skiff_service.h's calls."""
from libc.errno cimport EBADF, EINPROGRESS, EINVAL, ENOENT, EOPNOTSUPP
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport strcmp, strdup, strlen

from pyx.base.errors cimport fail, fail_memory
from pyx.base.fork cimport check_generation, current_generation
from pyx.base.system cimport deadline_after
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_MAX_NAME, skiff_close, skiff_connect, skiff_describe, skiff_endpoint_info,
    skiff_options, skiff_request_free, skiff_settings, skiff_shutdown,
)
from pyx.includes.linux cimport ECANCELED, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.service_api cimport skiff_reply, skiff_service, skiff_times, skiff_value
from pyx.includes.threads cimport now
from pyx.service.model cimport CALL, MOST_INLINE, MOST_INLINE_FIRST, NEWEST, Header, Reply, Service
from pyx.service.replies cimport (
    fail_open_calls, forget, free_parcels, reply_destroy, reply_open, reply_settle, send_message,
    take_back_windows,
)
from pyx.service.values cimport pack_call


cdef enum:
    MOST_OFFERS_HELD = 8


cdef extern from *:
    const char* GREETING '"skiff service client 1"'


cdef int enter(Service* service) noexcept nogil:
    """Takes the lock, if it succeeds."""
    if service == NULL:
        return fail(EINVAL, "the service or the reply is NULL")
    return check_generation(service.generation) or pthread_mutex_lock(&service.lock)


cdef void leave(Service* service) noexcept nogil:
    cdef bint is_last = service.holds == 0
    pthread_mutex_unlock(&service.lock)
    if not is_last:
        return
    while service.parcels != NULL:
        parcel, service.parcels = service.parcels, service.parcels.next
        skiff_request_free(parcel.request)
        free(parcel.data)
        free(parcel)
    skiff_close(service.link)
    free(service)


cdef public int skiff_service_connect(const char* address, const skiff_settings* settings,
                                      double timeout, skiff_service** out) noexcept nogil:
    cdef skiff_options options = skiff_options(sizeof(skiff_options), 0, settings, 0, -1, GREETING,
                                               strlen(GREETING))
    cdef skiff_endpoint_info info
    cdef Service* service = <Service*>calloc(1, sizeof(Service))
    if service == NULL:
        return fail_memory()
    info.size = sizeof(info)
    cdef int result = skiff_connect(address, &options, timeout, &service.link)
    if result == 0 and (skiff_describe(service.link, &info) < 0 or not info.workspace[0]):
        skiff_close(service.link)
        result = fail(EOPNOTSUPP,
                      "%s is a program's listener, and no daemon; run `skiff serve` there",
                      address)
    if result < 0:
        free(service)
        return result
    service.generation, service.holds = current_generation(), 1
    out[0] = <skiff_service*>service
    return 0


cdef public void skiff_service_close(skiff_service* handle) noexcept nogil:
    cdef Service* service = <Service*>handle
    if service == NULL or enter(service) < 0:
        return
    fail_open_calls(service, fail(EBADF, "the service was closed"))
    skiff_shutdown(service.link, 0)
    while service.offered != NULL:
        reply, service.offered = service.offered, service.offered.next_offered
        reply_destroy(reply)
    service.holds -= 1
    leave(service)


cdef int start(Reply* reply, const skiff_value* arguments, uint32_t count, unsigned flags,
               unsigned* taken) noexcept nogil:
    cdef char* message = NULL
    cdef uint64_t length = 0
    cdef uint64_t room = (MOST_INLINE if flags & NEWEST or reply.service.oldest != NULL
                          else MOST_INLINE_FIRST)
    cdef int result = pack_call(reply, arguments, count, room, &message, &length, taken)
    if result < 0:
        free(message)
        return result
    if length > MOST_INLINE:
        forget(reply.service, 0)  # from which the daemon can tell how long the call takes to come
    cdef Header* header = <Header*>message
    header.kind, header.flags, header.count, header.id = CALL, flags, count, reply.id
    header.detail, header.times[0] = strlen(reply.function), now()
    header.times[1] = reply.deadline - header.times[0]
    result = send_message(reply.service, message, length)
    if result == 0:
        reply_open(reply)
    return result


cdef int post(Service* service, const char* function, const skiff_value* arguments, uint32_t count,
              double timeout, unsigned flags, Reply** out, unsigned* taken) noexcept nogil:
    if function == NULL or strlen(function) >= SKIFF_MAX_NAME or (count and arguments == NULL):
        return fail(EINVAL, "a call needs a name of at most 255 bytes, and its arguments")
    cdef Reply* reply = <Reply*>calloc(1, sizeof(Reply))
    if reply == NULL:
        return fail_memory()
    service.holds, service.last_id = service.holds + 1, service.last_id + 1
    reply.service, reply.id, reply.function = service, service.last_id, strdup(function)
    reply.posted, reply.deadline = now(), deadline_after(timeout)
    cdef int result = (fail_memory() if reply.function == NULL
                       else start(reply, arguments, count, flags, taken))
    if result < 0:
        reply_destroy(reply)
    else:
        out[0] = reply
    return result


cdef Reply** drop_stale(Service* service, const char* function) noexcept nogil:
    """Returns the link to the latest offered call that has ended, or NULL."""
    cdef Reply** link = &service.offered
    cdef Reply** latest = NULL
    cdef Reply* newer = NULL
    cdef unsigned waiting = 0
    while link[0] != NULL:
        reply = link[0]
        if strcmp(reply.function, function) == 0:
            if latest == NULL and (waiting == 0 or not reply.is_open or reply.deadline < now()):
                reply_settle(reply, 0)
            if reply.is_open and latest == NULL:
                # Older offers give up their copies. Not the oldest: the daemon may be fetching it.
                if waiting > MOST_OFFERS_HELD:
                    take_back_windows(newer)
                waiting += 1
                newer = reply
            if latest != NULL or (reply.is_settled and reply.status == -ECANCELED):
                link[0] = reply.next_offered
                reply_destroy(reply)
                continue
            latest = link if reply.is_settled else NULL
        link = &reply.next_offered
    free_parcels(service)
    return latest


cdef int post_or_release(Service* service, const char* function, const skiff_value* arguments,
                         uint32_t count, double timeout, Reply** out) noexcept nogil:
    """Without `out` it is an offer."""
    cdef Reply* offered = NULL
    cdef unsigned taken = 0, at
    cdef int result = enter(service)
    if result == 0:
        if out == NULL and function != NULL:
            drop_stale(service, function)
        result = post(service, function, arguments, count, timeout, 0 if out != NULL else NEWEST,
                      out if out != NULL else &offered, &taken)
        if offered != NULL:
            offered.next_offered, service.offered = service.offered, offered
        leave(service)
    for at in range(taken, count if arguments != NULL else 0):
        if arguments[at].release != NULL:
            arguments[at].release(arguments[at].context)
    return result


cdef public int skiff_service_post(skiff_service* service, const char* function,
                                   const skiff_value* arguments, uint32_t count, double timeout,
                                   skiff_reply** reply) noexcept nogil:
    reply[0] = NULL
    return post_or_release(<Service*>service, function, arguments, count, timeout, <Reply**>reply)


cdef public int skiff_service_offer(skiff_service* service, const char* function,
                                    const skiff_value* arguments, uint32_t count,
                                    double timeout) noexcept nogil:
    return post_or_release(<Service*>service, function, arguments, count, timeout, NULL)


cdef public int skiff_service_newest(skiff_service* handle, const char* function,
                                     skiff_reply** out) noexcept nogil:
    cdef Service* service = <Service*>handle
    out[0] = NULL
    cdef int result = enter(service) if function != NULL else fail(EINVAL, "the name is NULL")
    if result < 0:
        return result
    cdef Reply** link = drop_stale(service, function)
    if link != NULL:
        out[0], link[0] = <skiff_reply*>link[0], link[0].next_offered
    leave(service)
    return link != NULL


cdef public int skiff_reply_wait(skiff_reply* handle, double timeout) noexcept nogil:
    cdef Reply* reply = <Reply*>handle
    cdef int result = enter(reply.service if reply != NULL else NULL)
    if result < 0:
        return result
    if not reply_settle(reply, deadline_after(timeout)):
        result = fail(EINPROGRESS, "the call of %s goes on", reply.function)
    else:
        result = fail(-reply.status, "%s", reply.error) if reply.status else reply.result_count
    leave(reply.service)
    return result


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
    if reply == NULL or not reply.is_settled or reply.status:
        return fail(EINVAL, "only a call that skiff_reply_wait has seen succeed has results")
    if index >= reply.result_count:
        return fail(ENOENT, "%s has %u results", reply.function, reply.result_count)
    value[0] = reply.results[index].value
    return 0


cdef public void skiff_reply_times(const skiff_reply* reply, skiff_times* times) noexcept nogil:
    times[0] = (<const Reply*>reply).times if reply != NULL else skiff_times(0, 0, 0)


cdef public void skiff_reply_free(skiff_reply* handle) noexcept nogil:
    cdef Service* service = (<Reply*>handle).service if handle != NULL else NULL
    if service != NULL and enter(service) == 0:
        reply_destroy(<Reply*>handle)
        leave(service)
