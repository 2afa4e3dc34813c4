"""The commands under way, and the notices of their ends.

A notice never passes that of a command which had ended before. So when a wait ends at the client,
all that it implies is known there too, and only the commands that are waited for need be watched.
"""
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdlib cimport bsearch, free

from forwarder.opencl.cl cimport *
from forwarder.opencl.common.mail cimport outbox_flush
from forwarder.opencl.common.records cimport bytes_add, bytes_pad
from forwarder.opencl.protocol cimport DONE, MAX_UNREPORTED, notice_of
from forwarder.opencl.server.hauls cimport haul_start
from forwarder.opencl.server.output cimport output_forward
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef enum:
    FULL_BATCH = 4 << 20
    MAX_FAILURES = 1 << 24

# Some drivers never call back for a command that has failed.
cdef const double LOOK_AGAIN_TIME = 0.1


cdef void notice_add(Session* session, Notice* notice, const void* tail,
                     size_t length) noexcept nogil:
    notice.tail_length = length
    bytes_add(&session.outbox.batch, notice, sizeof(Notice))
    bytes_add(&session.outbox.batch, tail, length)
    bytes_pad(&session.outbox.batch)


cdef void notice_send(Session* session, Notice* notice, const void* tail,
                      size_t length) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    notice_add(session, notice, tail, length)
    outbox_flush(&session.outbox)
    pthread_mutex_unlock(&session.lock)


cdef inline Entry* entries_of(Session* session) noexcept nogil:
    return <Entry*>session.entries.data


cdef inline size_t count_of(Session* session) noexcept nogil:
    return session.entries.length // sizeof(Entry)


cdef int compare_ids(const void* one, const void* other) noexcept nogil:
    cdef uint64_t first = (<const uint64_t*>one)[0], second = (<const uint64_t*>other)[0]
    return (first > second) - (first < second)


cdef void* find(const Bytes* sorted, size_t size, uint64_t id) noexcept nogil:
    if sorted.length == 0:
        return NULL
    return bsearch(&id, sorted.data, sorted.length // size, size, compare_ids)


cdef int ledger_waits(Session* session, const Request* request, Bytes* events) noexcept nogil:
    cdef Entry* entry
    cdef int status = 0
    cdef unsigned at
    pthread_mutex_lock(&session.lock)
    for at in range(request.order.wait_count):
        entry = <Entry*>find(&session.entries, sizeof(Entry), request.waits[at])
        if find(&session.failures, sizeof(uint64_t), request.waits[at]):
            status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
        elif entry != NULL and bytes_add(events, &entry.event, sizeof(cl_event)):
            session.cl.clRetainEvent(entry.event)
    pthread_mutex_unlock(&session.lock)
    return CL_OUT_OF_HOST_MEMORY if events.failed else status


cdef void note_failure(Session* session, uint64_t id) noexcept nogil:
    """For good, since a command that waits for it may be on its way."""
    cdef uint64_t* place = <uint64_t*>bytes_add(&session.failures, &id, sizeof(id))
    session.outbox.batch.failed |= (place == NULL
                                    or session.failures.length > MAX_FAILURES * sizeof(id))
    while place != NULL and place != <uint64_t*>session.failures.data and place[-1] > id:
        place[0], place[-1] = place[-1], id
        place -= 1


cdef void ledger_add(Session* session, const Entry* entry) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    if entry.fault:
        note_failure(session, entry.id)
    if bytes_add(&session.entries, entry, sizeof(Entry)):
        session.urgent_count += entry.urgent
        session.unarmed_count += entry.urgent
    session.outbox.batch.failed |= session.entries.failed or count_of(session) > MAX_UNREPORTED
    pthread_mutex_unlock(&session.lock)


cdef void ledger_watch(Session* session, uint64_t id) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    cdef Entry* entry = <Entry*>find(&session.entries, sizeof(Entry), id)
    if entry != NULL and not entry.urgent:
        entry.urgent = True
        session.urgent_count += 1
        session.unarmed_count += 1
    pthread_mutex_unlock(&session.lock)


cdef bint has_ended(Session* session, Entry* entry) noexcept nogil:
    entry.status = 0
    if entry.event != NULL:
        entry.status = session.cl.clGetEventInfo(entry.event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                 sizeof(int), &entry.status, NULL) or entry.status
    return entry.status <= 0


cdef size_t count_to_last_urgent_end(Session* session) noexcept nogil:
    cdef void* stalled = NULL
    cdef size_t at, count = 0
    for at in range(count_of(session) if session.urgent_count else 0):
        entry = &entries_of(session)[at]
        if not entry.urgent or (stalled != NULL and entry.ordered == stalled):
            continue
        if has_ended(session, entry):
            count = at + 1
        else:
            stalled = entry.ordered
    return count


cdef void settle(Session* session, Entry* entry) noexcept nogil:
    cdef Notice notice = notice_of(DONE, entry.id, entry.fault or entry.status)
    cdef unsigned at
    for at in range(4 if entry.profiled and notice.status == 0 else 0):
        session.cl.clGetEventProfilingInfo(entry.event, CL_PROFILING_COMMAND_QUEUED + at,
                                           sizeof(uint64_t), &notice.values[at], NULL)
    if entry.status < 0 and not entry.fault:
        note_failure(session, entry.id)
    if entry.event != NULL:
        session.cl.clReleaseEvent(entry.event)
    session.urgent_count -= entry.urgent
    session.unarmed_count -= entry.urgent and not entry.armed
    if entry.haul == NULL or not haul_start(entry.haul, &notice):
        notice_add(session, &notice, entry.staging,
                   entry.staged if entry.brings and not notice.status else 0)
    atomic_add(&session.staged, -entry.staged)
    free(entry.staging)
    if session.outbox.batch.length > FULL_BATCH:
        outbox_flush(&session.outbox)


cdef void settle_first(Session* session, size_t count) noexcept nogil:
    cdef Entry* entries = entries_of(session)
    cdef size_t at, kept = 0
    for at in range(count):  # backwards, so that none is seen to end before one that it follows
        entry = &entries[count - 1 - at]
        if has_ended(session, entry) and entry.status == CL_COMPLETE and entry.event != NULL:
            # It returns at once. Unlike a query, it makes the results visible to other queues.
            entry.status = session.cl.clWaitForEvents(1, &entry.event)
    output_forward(session)
    for at in range(count_of(session)):
        if at < count and entries[at].status <= 0:
            settle(session, &entries[at])
        else:
            entries[kept] = entries[at]
            kept += 1
    session.entries.length = kept * sizeof(Entry)


cdef bint ledger_report(Session* session) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    cdef size_t count = count_to_last_urgent_end(session)
    if count:
        settle_first(session, count)
    outbox_flush(&session.outbox)
    cdef bint unarmed = session.unarmed_count
    pthread_mutex_unlock(&session.lock)
    return unarmed


cdef void stir(cl_event event, int status, void* session) noexcept nogil:
    """It may run with the driver's locks held, so it does no more."""
    atomic_add(&(<Session*>session).stirs, 1)
    futex_wake(&(<Session*>session).stirs)


cdef void ledger_arm(Session* session) noexcept nogil:
    cdef size_t at
    pthread_mutex_lock(&session.lock)
    for at in range(count_of(session)):
        entry = &entries_of(session)[at]
        if entry.urgent and not entry.armed and entry.event != NULL:
            session.cl.clSetEventCallback(entry.event, CL_COMPLETE, stir, session)
        entry.armed = entry.urgent
    session.unarmed_count = 0
    pthread_mutex_unlock(&session.lock)
    stir(NULL, 0, session)


cdef void* ledger_keep(void* context) noexcept nogil:
    cdef Session* session = <Session*>context
    cdef int stirs = atomic_get(&session.stirs)
    while not atomic_get(&session.ended):
        ledger_report(session)
        futex_wait(&session.stirs, stirs,
                   now() + LOOK_AGAIN_TIME if atomic_get(&session.urgent_count) else INFINITY)
        stirs = atomic_get(&session.stirs)
    return NULL
