"""Enqueues the client's commands on native queues.

The client does not wait to learn whether an enqueue failed. So a marker replaces the failed
command, and each later command of that queue, until the program has seen the error.
"""
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from forwarder.opencl.common.serialize cimport Bytes, bytes_free, bytes_view
from forwarder.opencl.protocol cimport (
    BARRIER, BULK_READ, BULK_WRITE, CLEAR_ERROR, COPY, FAIL, FILL, LAUNCH, MARKER, MAX_INLINE,
    MIGRATE, READ, SIGNALED, URGENT, WRITE, Request,
)
from forwarder.opencl.server.bulk cimport bulk_prepare
from forwarder.opencl.server.copies cimport (
    Part, enqueue_copy, enqueue_fill, enqueue_read_write, part_of,
)
from forwarder.opencl.server.handles cimport handle_lookup, objects_at
from forwarder.opencl.server.pending cimport pending_add, pending_wait_list
from forwarder.opencl.server.programs cimport set_arguments
from forwarder.opencl.server.types cimport EnqueueArgs, HandleEntry, PendingCommand
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.opencl cimport *

cdef enum:
    MAX_STAGED_BITS = 32


cdef void flush_queue(Session* session) noexcept nogil:
    if session.unflushed != NULL:
        session.cl.clFlush(session.unflushed)
    session.unflushed = NULL


cdef int launch(Session* session, EnqueueArgs args, const Call* call) noexcept nogil:
    cdef const Request* request = call.request
    cdef const size_t* group = <size_t*>request.target.origin if request.target.origin[0] else NULL
    cdef void* kernel = NULL
    if request.values[0] > 3:
        return CL_INVALID_WORK_DIMENSION
    return (set_arguments(session, call, &kernel)
            or session.cl.clEnqueueNDRangeKernel(args.queue, kernel, request.values[0],
                                                 request.source.origin, request.region, group,
                                                 args.count, args.waits, args.event))


cdef int migrate(Session* session, EnqueueArgs args, const Call* call) noexcept nogil:
    cdef int status = 0
    cdef Bytes objects = objects_at(session, call.payload.data, call.payload.length, KIND_MEMORY,
                                    &status)
    status = status or session.cl.clEnqueueMigrateMemObjects(
        args.queue, objects.length // sizeof(void*), <void*>objects.data, call.request.values[0],
        args.count, args.waits, args.event)
    bytes_free(&objects)
    return status


cdef int transfer_inline(Session* session, EnqueueArgs args, const Call* call,
                         PendingCommand* pending) noexcept nogil:
    cdef Part part
    cdef int status = part_of(session, call.request, call.request.opcode == READ, &part)
    if status:
        return status
    if part.length > MAX_INLINE or not (part.reading or part.length == call.payload.length):
        return CL_INVALID_VALUE
    cdef char* staging = (<char*>malloc(part.length)
                          if atomic_get(&session.staged) >> MAX_STAGED_BITS == 0 else NULL)
    if staging == NULL:
        return CL_OUT_OF_HOST_MEMORY
    if not part.reading:
        memcpy(staging, call.payload.data, part.length)
    status = enqueue_read_write(session, args, &part, staging)
    if status:
        free(staging)
    else:
        pending.staging, pending.staged, pending.returns_data = staging, part.length, part.reading
        atomic_add(&session.staged, part.length)
    return status


cdef int enqueue_by_opcode(Session* session, EnqueueArgs args, const Call* call,
                           PendingCommand* pending) noexcept nogil:
    cdef const Request* request = call.request
    cdef const cl_icd_dispatch* cl = session.cl
    if request.opcode == LAUNCH:
        return launch(session, args, call)
    if request.opcode == MARKER:
        return cl.clEnqueueMarkerWithWaitList(args.queue, args.count, args.waits, args.event)
    if request.opcode == BARRIER:
        return cl.clEnqueueBarrierWithWaitList(args.queue, args.count, args.waits, args.event)
    if request.opcode == COPY:
        return enqueue_copy(session, args, request)
    if request.opcode == FILL:
        return enqueue_fill(session, args, request, call.payload.data, call.payload.length)
    if request.opcode == MIGRATE:
        return migrate(session, args, call)
    if request.opcode in (READ, WRITE) and args.event != NULL:
        return transfer_inline(session, args, call, pending)
    if request.opcode in (BULK_READ, BULK_WRITE) and args.event != NULL:
        return bulk_prepare(session, args, call, &pending.bulk)
    return min(<int>request.values[0], -1) if request.opcode == FAIL else CL_INVALID_OPERATION


cdef int enqueue_on(Session* session, void* queue, const Call* call, int error,
                    PendingCommand* pending) noexcept nogil:
    cdef Bytes waits = bytes_view(NULL, 0)
    cdef unsigned at
    cdef int status = pending_wait_list(session, call, &waits) if call.request.wait_count else 0
    cdef EnqueueArgs args = EnqueueArgs(queue, waits.length // sizeof(cl_event),
                                        <cl_event*>waits.data, NULL)
    if call.request.flags & SIGNALED:
        args.event = &pending.event
    if queue != session.unflushed:
        flush_queue(session)
    session.unflushed = queue
    status = error or status or enqueue_by_opcode(session, args, call, pending)
    if status and args.event != NULL:
        pending.event = NULL
        session.cl.clEnqueueMarkerWithWaitList(queue, args.count, args.waits, args.event)
    for at in range(args.count):
        session.cl.clReleaseEvent(args.waits[at])
    bytes_free(&waits)
    return status


cdef void enqueue(Session* session, const Call* call) noexcept nogil:
    cdef const Request* request = call.request
    cdef PendingCommand pending
    cdef int unused = 0
    memset(&pending, 0, sizeof(pending))
    cdef HandleEntry* context = handle_lookup(session, request.subject, KIND_CONTEXT, &unused)
    cdef HandleEntry* queue = handle_lookup(session, request.subject, KIND_QUEUE, &pending.error)
    if queue != NULL:
        queue.error = 0 if request.flags & CLEAR_ERROR else queue.error
        queue.error = pending.error = enqueue_on(session, queue.object, call, queue.error, &pending)
        pending.profiled = queue.properties & CL_QUEUE_PROFILING_ENABLE != 0
        if not queue.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
            pending.in_order_queue = queue.object
    elif context != NULL and context.internal_queue != NULL:
        pending.error = enqueue_on(session, context.internal_queue, call, 0, &pending)
    pending.id, pending.urgent = request.id, request.flags & URGENT != 0
    if request.flags & SIGNALED:
        pending_add(session, &pending)
