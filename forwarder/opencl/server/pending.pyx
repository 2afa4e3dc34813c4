"""Tracks pending commands, and sends their completions.

A completion never overtakes that of a command which finished earlier. So when a wait returns at the
client, every completion that it implies has arrived, and only urgent commands need watching.
"""
from libc.math cimport INFINITY
from libc.stdio cimport fflush, stdout
from libc.stdlib cimport bsearch, free
from posix.fcntl cimport F_SETFL, O_APPEND, fcntl
from posix.types cimport off_t
from posix.unistd cimport STDOUT_FILENO, dup2, pread

from forwarder.opencl.common.batch cimport batch_flush
from forwarder.opencl.common.serialize cimport bytes_add, bytes_pad
from forwarder.opencl.protocol cimport DONE, MAX_PENDING, OUTPUT, completion_of
from forwarder.opencl.server.bulk cimport bulk_start
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport (
    FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE, MFD_CLOEXEC, fallocate, memfd_create,
    pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)
from pyx.includes.opencl cimport *
from pyx.includes.threads cimport futex_wait, futex_wake, now


cdef enum:
    FULL_BATCH = 4 << 20
    MAX_FAILURES = 1 << 24
    CHUNK = 32 << 10

# Some drivers never call back for a command that has failed.
cdef const double RECHECK_INTERVAL = 0.1

cdef pthread_mutex_t output_lock
cdef int output_file  # not a pipe, which would block a kernel once it was full
cdef off_t taken


# Kernels' printf output, which drivers write to this process's standard output

cdef void output_capture() noexcept nogil:
    global output_file
    output_file = memfd_create("kernel-output", MFD_CLOEXEC)
    fcntl(output_file, F_SETFL, O_APPEND)
    dup2(output_file, STDOUT_FILENO)


# Adds what has been printed to the next batch. Call it with the session's lock.
cdef void output_forward(Session* session) noexcept nogil:
    global taken
    cdef char text[CHUNK]
    cdef Completion completion = completion_of(OUTPUT, 0, 0)
    fflush(stdout)
    pthread_mutex_lock(&output_lock)
    cdef ssize_t length = pread(output_file, text, sizeof(text), taken)
    while length > 0:
        completion_add(session, &completion, text, length)
        taken += length
        fallocate(output_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, taken)
        length = pread(output_file, text, sizeof(text), taken)
    pthread_mutex_unlock(&output_lock)


# Completions

# Call it with the session's lock.
cdef void completion_add(Session* session, Completion* completion, const void* payload,
                         size_t length) noexcept nogil:
    completion.payload_length = length
    bytes_add(&session.tx.batch, completion, sizeof(Completion))
    bytes_add(&session.tx.batch, payload, length)
    bytes_pad(&session.tx.batch)


cdef void completion_send(Session* session, Completion* completion, const void* payload,
                          size_t length) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    completion_add(session, completion, payload, length)
    batch_flush(&session.tx)
    pthread_mutex_unlock(&session.lock)


cdef inline PendingCommand* pending_of(Session* session) noexcept nogil:
    return <PendingCommand*>session.pending.data


cdef inline size_t count_of(Session* session) noexcept nogil:
    return session.pending.length // sizeof(PendingCommand)


cdef int compare_ids(const void* one, const void* other) noexcept nogil:
    cdef uint64_t first = (<const uint64_t*>one)[0], second = (<const uint64_t*>other)[0]
    return (first > second) - (first < second)


cdef void* find(const Bytes* sorted, size_t size, uint64_t id) noexcept nogil:
    if sorted.length == 0:
        return NULL
    return bsearch(&id, sorted.data, sorted.length // size, size, compare_ids)


cdef int pending_wait_list(Session* session, const Call* call, Bytes* events) noexcept nogil:
    cdef PendingCommand* pending
    cdef int status = 0
    cdef unsigned at
    pthread_mutex_lock(&session.lock)
    for at in range(call.request.wait_count):
        pending = <PendingCommand*>find(&session.pending, sizeof(PendingCommand), call.waits[at])
        if find(&session.failures, sizeof(uint64_t), call.waits[at]):
            status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
        elif pending != NULL and bytes_add(events, &pending.event, sizeof(cl_event)):
            session.cl.clRetainEvent(pending.event)
    pthread_mutex_unlock(&session.lock)
    return CL_OUT_OF_HOST_MEMORY if events.failed else status


cdef void record_failure(Session* session, uint64_t id) noexcept nogil:
    """The id is kept for good, since a command that waits for it may still arrive."""
    cdef uint64_t* place = <uint64_t*>bytes_add(&session.failures, &id, sizeof(id))
    session.tx.batch.failed |= (place == NULL
                                or session.failures.length > MAX_FAILURES * sizeof(id))
    while place != NULL and place != <uint64_t*>session.failures.data and place[-1] > id:
        place[0], place[-1] = place[-1], id
        place -= 1


cdef void pending_add(Session* session, const PendingCommand* pending) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    if pending.error:
        record_failure(session, pending.id)
    if bytes_add(&session.pending, pending, sizeof(PendingCommand)):
        session.urgent_count += pending.urgent
        session.unarmed_count += pending.urgent
    session.tx.batch.failed |= session.pending.failed or count_of(session) > MAX_PENDING
    pthread_mutex_unlock(&session.lock)


cdef void pending_make_urgent(Session* session, uint64_t id) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    cdef PendingCommand* pending = <PendingCommand*>find(&session.pending, sizeof(PendingCommand),
                                                         id)
    if pending != NULL and not pending.urgent:
        pending.urgent = True
        session.urgent_count += 1
        session.unarmed_count += 1
    pthread_mutex_unlock(&session.lock)


cdef bint has_ended(Session* session, PendingCommand* pending) noexcept nogil:
    pending.status = 0
    if pending.event != NULL:
        pending.status = session.cl.clGetEventInfo(pending.event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                   sizeof(int), &pending.status,
                                                   NULL) or pending.status
    return pending.status <= 0


cdef size_t count_through_last_urgent_done(Session* session) noexcept nogil:
    cdef void* stalled = NULL
    cdef size_t at, count = 0
    for at in range(count_of(session) if session.urgent_count else 0):
        pending = &pending_of(session)[at]
        if not pending.urgent or (stalled != NULL and pending.in_order_queue == stalled):
            continue
        if has_ended(session, pending):
            count = at + 1
        else:
            stalled = pending.in_order_queue
    return count


cdef void complete(Session* session, PendingCommand* pending) noexcept nogil:
    cdef Completion completion = completion_of(DONE, pending.id, pending.error or pending.status)
    cdef unsigned at
    for at in range(4 if pending.profiled and completion.status == 0 else 0):
        session.cl.clGetEventProfilingInfo(pending.event, CL_PROFILING_COMMAND_QUEUED + at,
                                           sizeof(uint64_t), &completion.values[at], NULL)
    if pending.status < 0 and not pending.error:
        record_failure(session, pending.id)
    if pending.event != NULL:
        session.cl.clReleaseEvent(pending.event)
    session.urgent_count -= pending.urgent
    session.unarmed_count -= pending.urgent and not pending.armed
    if pending.bulk == NULL or not bulk_start(pending.bulk, &completion):
        completion_add(session, &completion, pending.staging,
                       pending.staged if pending.returns_data and not completion.status else 0)
    atomic_add(&session.staged, -pending.staged)
    free(pending.staging)
    if session.tx.batch.length > FULL_BATCH:
        batch_flush(&session.tx)


cdef void complete_first(Session* session, size_t count) noexcept nogil:
    cdef PendingCommand* pending_list = pending_of(session)
    cdef size_t at, kept = 0
    for at in range(count):  # backwards, so that none completes before its dependencies
        pending = &pending_list[count - 1 - at]
        if has_ended(session, pending) and pending.status == CL_COMPLETE and pending.event != NULL:
            # It returns at once. Unlike a query, it makes the results visible to other queues.
            pending.status = session.cl.clWaitForEvents(1, &pending.event)
    output_forward(session)
    for at in range(count_of(session)):
        if at < count and pending_list[at].status <= 0:
            complete(session, &pending_list[at])
        else:
            pending_list[kept] = pending_list[at]
            kept += 1
    session.pending.length = kept * sizeof(PendingCommand)


cdef bint pending_report(Session* session) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    cdef size_t count = count_through_last_urgent_done(session)
    if count:
        complete_first(session, count)
    batch_flush(&session.tx)
    cdef bint unarmed = session.unarmed_count
    pthread_mutex_unlock(&session.lock)
    return unarmed


cdef void wake_thread(cl_event event, int status, void* session) noexcept nogil:
    """A native callback may run with the driver's locks held, so it does nothing else."""
    atomic_add(&(<Session*>session).wakeups, 1)
    futex_wake(&(<Session*>session).wakeups)


cdef void pending_arm(Session* session) noexcept nogil:
    cdef size_t at
    pthread_mutex_lock(&session.lock)
    for at in range(count_of(session)):
        pending = &pending_of(session)[at]
        if pending.urgent and not pending.armed and pending.event != NULL:
            session.cl.clSetEventCallback(pending.event, CL_COMPLETE, wake_thread, session)
        pending.armed = pending.urgent
    session.unarmed_count = 0
    pthread_mutex_unlock(&session.lock)
    wake_thread(NULL, 0, session)


cdef void* completion_thread(void* context) noexcept nogil:
    cdef Session* session = <Session*>context
    cdef int wakeups = atomic_get(&session.wakeups)
    while not atomic_get(&session.ended):
        pending_report(session)
        futex_wait(&session.wakeups, wakeups,
                   now() + RECHECK_INTERVAL if atomic_get(&session.urgent_count) else INFINITY)
        wakeups = atomic_get(&session.wakeups)
    return NULL
