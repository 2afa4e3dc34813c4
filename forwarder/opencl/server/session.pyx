"""Takes an OpenCL client's orders. Its objects last as long as the worker, which is its own."""
from libc.errno cimport ETIMEDOUT
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from forwarder.opencl.cl cimport CL_OUT_OF_HOST_MEMORY
from forwarder.opencl.common.mail cimport mail_receive
from forwarder.opencl.common.records cimport Bytes, bytes_at, bytes_free, padded
from forwarder.opencl.protocol cimport (
    ABORT, BINARY, BUILD, CONTEXT, DEVICE, DONE, FORMATS, HELLO, KERNEL, MARKER, OPENCL_CLIENT,
    PARTITION, QUEUE, RELEASE, WATCH, Notice, Order, notice_of,
)
from forwarder.opencl.server.commands cimport enqueue, flush_queue
from forwarder.opencl.server.devices cimport find_device, greet, list_formats, partition
from forwarder.opencl.server.hauls cimport haul_abort
from forwarder.opencl.server.ledger cimport (
    ledger_arm, ledger_keep, ledger_report, ledger_watch, notice_send,
)
from forwarder.opencl.server.making cimport make_context, make_quietly
from forwarder.opencl.server.model cimport Request, Session
from forwarder.opencl.server.programs cimport build, fetch_binary, make_kernel, set_arguments
from forwarder.opencl.server.slots cimport slot_clear
from forwarder.dispatch.service cimport Service
from pyx.includes.api cimport (
    skiff_close, skiff_descriptor, skiff_endpoint, skiff_listener, skiff_settings_free,
    skiff_settings_load, skiff_shutdown,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport POLLIN, poll, pollfd, sched_yield
from pyx.includes.threads cimport now, thread_spawn

cdef enum:
    MAX_UNSENT_BITS = 33

# A command that ends this soon is reported without a callback and a change of threads.
cdef const double LOOKING_TIME = 200e-6
# After this the wait is not the engine's, which would give up a client that is in a debugger.
cdef const double LISTENING_TIME = 0.1


cdef int answer(Session* session, const Request* request, Notice* notice,
                Bytes* reply) noexcept nogil:
    cdef int verb = request.order.verb
    cdef void* kernel
    if verb == HELLO:
        return greet(session, request, notice, reply)
    if verb == DEVICE:
        return find_device(session, request, reply)
    if verb == PARTITION:
        return partition(session, request, notice, reply)
    if verb == CONTEXT:
        return make_context(session, request)
    if verb == FORMATS:
        return list_formats(session, request, reply)
    if verb == BUILD:
        return build(session, request, reply)
    if verb == BINARY:
        return fetch_binary(session, request, reply)
    if verb == KERNEL:
        return make_kernel(session, request, reply)
    return set_arguments(session, request, &kernel)


cdef void send_answer(Session* session, const Request* request) noexcept nogil:
    cdef Notice notice = notice_of(DONE, request.order.id, 0)
    cdef Bytes reply = bytes_at(NULL, 0)
    flush_queue(session)
    ledger_arm(session)  # a build takes long
    notice.status = answer(session, request, &notice, &reply)
    if reply.failed:
        notice.status = CL_OUT_OF_HOST_MEMORY
    notice_send(session, &notice, reply.data, reply.length)
    bytes_free(&reply)


cdef void obey(Session* session, const Request* request) noexcept nogil:
    cdef const Order* order = request.order
    if order.verb >= MARKER:
        enqueue(session, request)
    elif order.verb == WATCH:
        ledger_watch(session, order.values[0])
    elif order.verb == RELEASE:
        slot_clear(session, order.subject)
    elif order.verb == ABORT:
        haul_abort(session, order.values[0])
    elif order.verb >= QUEUE:
        make_quietly(session, order)
    else:
        send_answer(session, request)


cdef bint obey_batch(Session* session, const Bytes* batch) noexcept nogil:
    """False if it is malformed, or the client takes no notices."""
    cdef size_t at = 0, size
    cdef const Order* order
    cdef Request request
    while batch.length - at >= sizeof(Order):
        order = <const Order*>(batch.data + at)
        size = sizeof(Order) + order.wait_count * sizeof(uint64_t)
        if (order.tail_length > batch.length or size + padded(order.tail_length) > batch.length - at
                or (session.cl == NULL) != (order.verb == HELLO)
                or atomic_get(&session.outbox.unsent) >> MAX_UNSENT_BITS):
            return False
        request.order, request.waits = order, <const uint64_t*>(order + 1)
        request.tail = bytes_at(batch.data + at + size, order.tail_length)
        obey(session, &request)
        at += size + padded(order.tail_length)
    flush_queue(session)
    return at == batch.length


cdef int await_batch(Session* session, Bytes* inbox) noexcept nogil:
    cdef skiff_endpoint* link = session.outbox.link
    cdef double deadline = now() + LOOKING_TIME
    cdef int result = -ETIMEDOUT
    cdef pollfd entry
    while result == -ETIMEDOUT and ledger_report(session):
        if now() > deadline:
            ledger_arm(session)
            break
        sched_yield()
        result = mail_receive(link, inbox, 0)
    if result == -ETIMEDOUT:
        result = mail_receive(link, inbox, LISTENING_TIME)
    while result == -ETIMEDOUT:
        entry = pollfd(skiff_descriptor(link), POLLIN, 0)
        poll(&entry, 1, -1 if entry.fd >= 0 else 0)
        result = mail_receive(link, inbox, LISTENING_TIME)
    return result


cdef void* serve(void* started) noexcept nogil:
    cdef Session* session = <Session*>started
    cdef Bytes inbox = bytes_at(NULL, 0)
    if thread_spawn("opencl-ledger", ledger_keep, session) == 0:
        while await_batch(session, &inbox) == 0 and obey_batch(session, &inbox):
            pass
    atomic_set(&session.ended, True)
    ledger_arm(session)
    skiff_shutdown(session.outbox.link, 0)
    bytes_free(&inbox)
    return NULL


cdef void session_start(skiff_listener* room, skiff_endpoint* link) noexcept nogil:
    cdef Session* session = <Session*>calloc(1, sizeof(Session))
    if session != NULL and skiff_settings_load(&session.settings) == 0:
        session.room, session.outbox.link = room, link
        if thread_spawn("opencl-session", serve, session) == 0:
            return
        skiff_settings_free(session.settings)
    free(session)
    skiff_close(link)


cdef public void skiff_service(void* service) noexcept nogil:
    (<Service*>service)[0] = Service(OPENCL_CLIENT, session_start)
