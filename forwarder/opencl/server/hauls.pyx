"""Large reads and writes, each on a thread. The client reads or writes a window of ours.

A buffer is mapped, so a driver on the host's memory makes no copy. The client holds back what must
follow a haul, so no queue here ever waits for the network.
"""
from libc.errno cimport ETIMEDOUT
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free, malloc

from forwarder.engine cimport landing_for
from forwarder.opencl.cl cimport *
from forwarder.opencl.common.mail cimport collect
from forwarder.opencl.common.records cimport Bytes, bytes_add, bytes_free, facts_text
from forwarder.opencl.protocol cimport ADDRESS, FETCH, READY, UNDELIVERED, WORKSPACE, notice_of
from forwarder.opencl.server.copies cimport Part, enqueue_part, part_of
from forwarder.opencl.server.ledger cimport notice_send
from forwarder.opencl.server.neighbours cimport neighbour_at
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_READABLE, skiff_listener_register, skiff_register, skiff_settings_number,
    skiff_window, skiff_window_close, skiff_window_offset, skiff_window_shutdown, skiff_window_spec,
    skiff_window_wait,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport thread_spawn

cdef enum:
    MAX_HAULS = 4096

cdef const double ABORT_CHECK_TIME = 0.1

cdef struct Haul:
    Haul* next  # under the session's lock
    Session* session
    void* queue
    Part part
    Bytes origin
    char* host
    bint mapped, aborted
    skiff_window* window
    Notice notice


cdef void discard(Haul* haul) noexcept nogil:
    if haul.window != NULL:
        skiff_window_shutdown(haul.window, SKIFF_FOREVER)
        skiff_window_close(haul.window)
    if not haul.mapped and haul.host != NULL:
        free(haul.host)
        skiff_memory_unreserve(haul.part.length)
    haul.session.cl.clReleaseMemObject(haul.part.memory)
    haul.session.cl.clReleaseCommandQueue(haul.queue)
    atomic_add(&haul.session.haul_count, -1)
    bytes_free(&haul.origin)
    free(haul)


cdef char* staging_new(const Session* session, uint64_t length) noexcept nogil:
    cdef double quota = skiff_settings_number(session.settings, "memory_quota")
    cdef char* staging = <char*>malloc(length) if quota == 0 or length <= quota else NULL
    if staging == NULL or skiff_memory_reserve(staging, length) == 0:
        return staging
    free(staging)
    return NULL


cdef int open_bytes(Haul* haul, Enqueue how) noexcept nogil:
    cdef const Part* part = &haul.part
    cdef const cl_icd_dispatch* cl = haul.session.cl
    cdef int status = 0
    haul.mapped = part.is_linear
    if haul.mapped:
        haul.host = <char*>cl.clEnqueueMapBuffer(
            how.queue, part.memory, False,
            CL_MAP_READ if part.reading else CL_MAP_WRITE_INVALIDATE_REGION,
            part.order.source.origin[0], part.length, how.count, how.waits, how.event, &status)
        return status
    haul.host = staging_new(haul.session, part.length)
    if haul.host == NULL:
        return CL_OUT_OF_HOST_MEMORY
    if part.reading:
        return enqueue_part(haul.session, how, part, haul.host)
    return cl.clEnqueueMarkerWithWaitList(how.queue, how.count, how.waits, how.event)


cdef int close_bytes(Haul* haul, bint whole) noexcept nogil:
    cdef const cl_icd_dispatch* cl = haul.session.cl
    cdef cl_event event = NULL
    cdef int status = 0
    if haul.mapped:
        status = cl.clEnqueueUnmapMemObject(haul.queue, haul.part.memory, haul.host, 0, NULL,
                                            &event)
    elif whole and not haul.part.reading:
        status = enqueue_part(haul.session, Enqueue(haul.queue, 0, NULL, &event), &haul.part,
                              haul.host)
    if status == 0 and event != NULL:
        status = cl.clWaitForEvents(1, &event)
        cl.clReleaseEvent(event)
    return status


cdef int haul_prepare(Session* session, Enqueue how, const Request* request,
                      void** made) noexcept nogil:
    cdef Part part
    cdef int status = part_of(session, request.order, request.order.verb == FETCH, &part)
    if status == 0 and atomic_get(&session.haul_count) >= MAX_HAULS:
        status = CL_OUT_OF_RESOURCES
    cdef Haul* haul = NULL if status else <Haul*>calloc(1, sizeof(Haul))
    if haul == NULL:
        return status or CL_OUT_OF_HOST_MEMORY
    atomic_add(&session.haul_count, 1)
    haul.session, haul.queue, haul.part = session, how.queue, part
    session.cl.clRetainMemObject(part.memory)
    session.cl.clRetainCommandQueue(how.queue)
    bytes_add(&haul.origin, request.tail.data, request.tail.length)
    status = CL_OUT_OF_HOST_MEMORY if haul.origin.failed else open_bytes(haul, how)
    if status:
        discard(haul)
    else:
        made[0] = haul
    return status


cdef bint read_from_neighbour(Haul* haul) noexcept nogil:
    link = neighbour_at(facts_text(&haul.origin, ADDRESS, 0),
                        facts_text(&haul.origin, WORKSPACE, 0), haul.session.outbox.link)
    return link != NULL and collect(link, haul.part.order.values[0], haul.host,
                                    haul.part.length) == 0


cdef bint offer_window(Haul* haul) noexcept nogil:
    cdef skiff_window_spec spec = landing_for(haul.host, haul.part.length)
    cdef Notice ready = notice_of(READY, haul.notice.id, 0)
    cdef int result = -ETIMEDOUT
    spec.access |= SKIFF_READABLE if haul.part.reading else 0
    # Only the client writes, but the reader may be another daemon.
    if (skiff_listener_register(haul.session.room, &spec, &haul.window) if haul.part.reading
            else skiff_register(haul.session.outbox.link, &spec, &haul.window)) < 0:
        haul.window = NULL
        return False
    ready.values[0] = skiff_window_offset(haul.window)
    notice_send(haul.session, &ready, NULL, 0)
    while result == -ETIMEDOUT and not (atomic_get(&haul.aborted)
                                        or atomic_get(&haul.session.ended)):
        result = skiff_window_wait(haul.window, ABORT_CHECK_TIME)
    if result < 0:  # the other side may still be at work
        skiff_window_shutdown(haul.window, SKIFF_FOREVER)
    return result == 0


cdef void* run(void* started) noexcept nogil:
    cdef Haul* haul = <Haul*>started
    cdef Session* session = haul.session
    cdef Haul** link = <Haul**>&session.hauls
    cdef bint has_origin = haul.origin.length and not haul.part.reading
    cdef bint whole = haul.notice.status == 0 and (
        read_from_neighbour(haul) if has_origin else offer_window(haul))
    cdef int closing = close_bytes(haul, whole)
    cdef int failure = UNDELIVERED if has_origin else CL_OUT_OF_RESOURCES
    haul.notice.status = haul.notice.status or (closing if whole else failure)
    pthread_mutex_lock(&session.lock)
    while link[0] != haul:
        link = &link[0].next
    link[0] = haul.next
    pthread_mutex_unlock(&session.lock)
    notice_send(session, &haul.notice, NULL, 0)
    discard(haul)
    return NULL


cdef bint haul_start(void* prepared, Notice* notice) noexcept nogil:
    cdef Haul* haul = <Haul*>prepared
    haul.notice = notice[0]
    if thread_spawn("opencl-haul", run, haul) < 0:
        notice.status = CL_OUT_OF_HOST_MEMORY
        close_bytes(haul, False)
        discard(haul)
        return False
    haul.next, haul.session.hauls = <Haul*>haul.session.hauls, haul
    return True


cdef void haul_abort(Session* session, uint64_t id) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    cdef Haul* haul = <Haul*>session.hauls
    while haul != NULL:
        if haul.notice.id == id:
            atomic_set(&haul.aborted, True)
        haul = haul.next
    pthread_mutex_unlock(&session.lock)
