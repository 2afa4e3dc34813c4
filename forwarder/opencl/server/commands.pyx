"""Puts the client's commands on the driver's queues.

The client has not waited to hear that one was refused. So a marker stands in for it, and for each
later command of that queue, until the program has been told.
"""
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from forwarder.opencl.cl cimport *
from forwarder.opencl.common.records cimport Bytes, bytes_at, bytes_free
from forwarder.opencl.protocol cimport (
    BARRIER, COPY, FAIL, FETCH, FILL, FORGIVE, LAUNCH, LONGEST_INLINE, MARKER, MIGRATE, READ,
    RECEIVE, REPORTED, URGENT, WRITE, Order,
)
from forwarder.opencl.server.copies cimport Part, enqueue_copy, enqueue_fill, enqueue_part, part_of
from forwarder.opencl.server.hauls cimport haul_prepare
from forwarder.opencl.server.ledger cimport ledger_add, ledger_waits
from forwarder.opencl.server.model cimport Enqueue, Entry, Slot
from forwarder.opencl.server.programs cimport set_arguments
from forwarder.opencl.server.slots cimport objects_at, slot_at
from pyx.includes.atomic cimport atomic_add, atomic_get

cdef enum:
    MAX_STAGED_BITS = 32


cdef void flush_queue(Session* session) noexcept nogil:
    if session.unflushed != NULL:
        session.cl.clFlush(session.unflushed)
    session.unflushed = NULL


cdef int launch(Session* session, Enqueue how, const Request* request) noexcept nogil:
    cdef const Order* order = request.order
    cdef const size_t* group = <size_t*>order.target.origin if order.target.origin[0] else NULL
    cdef void* kernel = NULL
    if order.values[0] > 3:
        return CL_INVALID_WORK_DIMENSION
    return set_arguments(session, request, &kernel) or session.cl.clEnqueueNDRangeKernel(
        how.queue, kernel, order.values[0], order.source.origin, order.region, group, how.count,
        how.waits, how.event)


cdef int migrate(Session* session, Enqueue how, const Request* request) noexcept nogil:
    cdef int status = 0
    cdef Bytes objects = objects_at(session, request.tail.data, request.tail.length, A_MEMORY,
                                    &status)
    status = status or session.cl.clEnqueueMigrateMemObjects(
        how.queue, objects.length // sizeof(void*), <void*>objects.data, request.order.values[0],
        how.count, how.waits, how.event)
    bytes_free(&objects)
    return status


cdef int move_inline(Session* session, Enqueue how, const Request* request,
                     Entry* entry) noexcept nogil:
    cdef Part part
    cdef int status = part_of(session, request.order, request.order.verb == READ, &part)
    if status:
        return status
    if part.length > LONGEST_INLINE or not (part.reading or part.length == request.tail.length):
        return CL_INVALID_VALUE
    cdef char* staging = (<char*>malloc(part.length)
                          if atomic_get(&session.staged) >> MAX_STAGED_BITS == 0 else NULL)
    if staging == NULL:
        return CL_OUT_OF_HOST_MEMORY
    if not part.reading:
        memcpy(staging, request.tail.data, part.length)
    status = enqueue_part(session, how, &part, staging)
    if status:
        free(staging)
    else:
        entry.staging, entry.staged, entry.brings = staging, part.length, part.reading
        atomic_add(&session.staged, part.length)
    return status


cdef int carry_out(Session* session, Enqueue how, const Request* request,
                   Entry* entry) noexcept nogil:
    cdef const Order* order = request.order
    if order.verb == LAUNCH:
        return launch(session, how, request)
    if order.verb == MARKER:
        return session.cl.clEnqueueMarkerWithWaitList(how.queue, how.count, how.waits, how.event)
    if order.verb == BARRIER:
        return session.cl.clEnqueueBarrierWithWaitList(how.queue, how.count, how.waits, how.event)
    if order.verb == COPY:
        return enqueue_copy(session, how, order)
    if order.verb == FILL:
        return enqueue_fill(session, how, order, request.tail.data, request.tail.length)
    if order.verb == MIGRATE:
        return migrate(session, how, request)
    if order.verb in (READ, WRITE) and how.event != NULL:
        return move_inline(session, how, request, entry)
    if order.verb in (FETCH, RECEIVE) and how.event != NULL:
        return haul_prepare(session, how, request, &entry.haul)
    return min(<int>order.values[0], -1) if order.verb == FAIL else CL_INVALID_OPERATION


cdef int enqueue_on(Session* session, void* queue, const Request* request, int fault,
                    Entry* entry) noexcept nogil:
    cdef Bytes waits = bytes_at(NULL, 0)
    cdef unsigned at
    cdef int status = ledger_waits(session, request, &waits) if request.order.wait_count else 0
    cdef Enqueue how = Enqueue(queue, waits.length // sizeof(cl_event), <cl_event*>waits.data, NULL)
    if request.order.traits & REPORTED:
        how.event = &entry.event
    if queue != session.unflushed:
        flush_queue(session)
    session.unflushed = queue
    status = fault or status or carry_out(session, how, request, entry)
    if status and how.event != NULL:
        entry.event = NULL
        session.cl.clEnqueueMarkerWithWaitList(queue, how.count, how.waits, how.event)
    for at in range(how.count):
        session.cl.clReleaseEvent(how.waits[at])
    bytes_free(&waits)
    return status


cdef void enqueue(Session* session, const Request* request) noexcept nogil:
    cdef const Order* order = request.order
    cdef Entry entry
    cdef int unused = 0
    memset(&entry, 0, sizeof(entry))
    cdef Slot* context = slot_at(session, order.subject, A_CONTEXT, &unused)
    cdef Slot* queue = slot_at(session, order.subject, A_QUEUE, &entry.fault)
    if queue != NULL:
        queue.fault = entry.fault = enqueue_on(
            session, queue.object, request, 0 if order.traits & FORGIVE else queue.fault, &entry)
        entry.profiled = queue.properties & CL_QUEUE_PROFILING_ENABLE != 0
        if not queue.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
            entry.ordered = queue.object
    elif context != NULL and context.spare != NULL:
        entry.fault = enqueue_on(session, context.spare, request, 0, &entry)
    entry.id, entry.urgent = order.id, order.traits & URGENT != 0
    if order.traits & REPORTED:
        ledger_add(session, &entry)
