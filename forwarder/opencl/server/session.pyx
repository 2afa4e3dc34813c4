"""Receives one client's requests and dispatches them. Its objects last until the worker exits."""
from libc.errno cimport ETIMEDOUT
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from forwarder.dispatch.service cimport Service
from forwarder.opencl.common.batch cimport batch_receive
from forwarder.opencl.common.serialize cimport Bytes, bytes_free, bytes_view, padded
from forwarder.opencl.protocol cimport (
    ABORT, BINARY, BUILD, CONTEXT, DEVICE, DONE, FORMATS, HELLO, KERNEL, MAKE_URGENT, MARKER,
    OPENCL_CLIENT, PARTITION, QUEUE, RELEASE, Completion, Request, completion_of,
)
from forwarder.opencl.server.bulk cimport bulk_abort
from forwarder.opencl.server.commands cimport enqueue, flush_queue
from forwarder.opencl.server.devices cimport find_device, hello, list_formats, partition
from forwarder.opencl.server.handles cimport create_async, create_context, handle_clear
from forwarder.opencl.server.pending cimport (
    completion_send, completion_thread, pending_arm, pending_make_urgent, pending_report,
)
from forwarder.opencl.server.programs cimport build, create_kernel, fetch_binary, set_arguments
from forwarder.opencl.server.types cimport Call, Session
from pyx.includes.api cimport (
    skiff_close, skiff_descriptor, skiff_endpoint, skiff_listener, skiff_settings_free,
    skiff_settings_load, skiff_shutdown,
)
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport POLLIN, poll, pollfd, sched_yield
from pyx.includes.opencl cimport CL_OUT_OF_HOST_MEMORY
from pyx.includes.threads cimport now, thread_spawn

cdef enum:
    MAX_UNSENT_BITS = 33

# A command that finishes this soon is reported without a callback or a thread switch.
cdef const double SPIN_TIME = 200e-6
# After this it waits in poll(), since the engine would time out a client that is in a debugger.
cdef const double RECEIVE_TIMEOUT = 0.1


cdef int execute_sync(Session* session, const Call* call, Completion* completion,
                      Bytes* response) noexcept nogil:
    cdef int opcode = call.request.opcode
    cdef void* kernel
    if opcode == HELLO:
        return hello(session, call, completion, response)
    if opcode == DEVICE:
        return find_device(session, call, response)
    if opcode == PARTITION:
        return partition(session, call, completion, response)
    if opcode == CONTEXT:
        return create_context(session, call)
    if opcode == FORMATS:
        return list_formats(session, call, response)
    if opcode == BUILD:
        return build(session, call, response)
    if opcode == BINARY:
        return fetch_binary(session, call, response)
    if opcode == KERNEL:
        return create_kernel(session, call, response)
    return set_arguments(session, call, &kernel)


cdef void respond(Session* session, const Call* call) noexcept nogil:
    cdef Completion completion = completion_of(DONE, call.request.id, 0)
    cdef Bytes response = bytes_view(NULL, 0)
    flush_queue(session)
    pending_arm(session)  # a build takes long
    completion.status = execute_sync(session, call, &completion, &response)
    if response.failed:
        completion.status = CL_OUT_OF_HOST_MEMORY
    completion_send(session, &completion, response.data, response.length)
    bytes_free(&response)


cdef void handle_request(Session* session, const Call* call) noexcept nogil:
    cdef const Request* request = call.request
    if request.opcode >= MARKER:
        enqueue(session, call)
    elif request.opcode == MAKE_URGENT:
        pending_make_urgent(session, request.values[0])
    elif request.opcode == RELEASE:
        handle_clear(session, request.subject)
    elif request.opcode == ABORT:
        bulk_abort(session, request.values[0])
    elif request.opcode >= QUEUE:
        create_async(session, request)
    else:
        respond(session, call)


cdef bint handle_batch(Session* session, const Bytes* batch) noexcept nogil:
    """False if the batch is malformed, or the client has stopped receiving completions."""
    cdef size_t at = 0, size
    cdef const Request* request
    cdef Call call
    while batch.length - at >= sizeof(Request):
        request = <const Request*>(batch.data + at)
        size = sizeof(Request) + request.wait_count * sizeof(uint64_t)
        if (request.payload_length > batch.length or size + padded(request.payload_length)
                > batch.length - at or (session.cl == NULL) != (request.opcode == HELLO)
                or atomic_get(&session.tx.unsent) >> MAX_UNSENT_BITS):
            return False
        call.request, call.waits = request, <const uint64_t*>(request + 1)
        call.payload = bytes_view(batch.data + at + size, request.payload_length)
        handle_request(session, &call)
        at += size + padded(request.payload_length)
    flush_queue(session)
    return at == batch.length


cdef int await_batch(Session* session, Bytes* rx) noexcept nogil:
    cdef skiff_endpoint* endpoint = session.tx.endpoint
    cdef double deadline = now() + SPIN_TIME
    cdef int result = -ETIMEDOUT
    cdef pollfd descriptor
    while result == -ETIMEDOUT and pending_report(session):
        if now() > deadline:
            pending_arm(session)
            break
        sched_yield()
        result = batch_receive(endpoint, rx, 0)
    if result == -ETIMEDOUT:
        result = batch_receive(endpoint, rx, RECEIVE_TIMEOUT)
    while result == -ETIMEDOUT:
        descriptor = pollfd(skiff_descriptor(endpoint), POLLIN, 0)
        poll(&descriptor, 1, -1 if descriptor.fd >= 0 else 0)
        result = batch_receive(endpoint, rx, RECEIVE_TIMEOUT)
    return result


cdef void* session_thread(void* started) noexcept nogil:
    cdef Session* session = <Session*>started
    cdef Bytes rx = bytes_view(NULL, 0)
    if thread_spawn("opencl-complete", completion_thread, session) == 0:
        while await_batch(session, &rx) == 0 and handle_batch(session, &rx):
            pass
    atomic_set(&session.ended, True)
    pending_arm(session)
    skiff_shutdown(session.tx.endpoint, 0)
    bytes_free(&rx)
    return NULL


cdef void session_start(skiff_listener* listener, skiff_endpoint* endpoint) noexcept nogil:
    cdef Session* session = <Session*>calloc(1, sizeof(Session))
    if session != NULL and skiff_settings_load(&session.settings) == 0:
        session.listener, session.tx.endpoint = listener, endpoint
        if thread_spawn("opencl-session", session_thread, session) == 0:
            return
        skiff_settings_free(session.settings)
    free(session)
    skiff_close(endpoint)


cdef public void skiff_service(void* service) noexcept nogil:
    (<Service*>service)[0] = Service(OPENCL_CLIENT, session_start)
