"""Aborting a group. Rank 0 picks the reason, so that every rank reports the same first cause."""
from libc.errno cimport EBADF, ECONNRESET, EINVAL
from libc.stdio cimport snprintf

from pyx.base.errors cimport fail, last_error
from pyx.base.fork cimport check_generation
from pyx.group.core.control cimport send_control
from pyx.group.core.deadline cimport count_event
from pyx.group.core.types cimport ABORT, CONTROL_TEXT, LEAVE, control_of
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, now

cdef const double ABORT_TIMEOUT = 0.5  # for rank 0 to respond


cdef void group_changed(Group* group) noexcept nogil:
    count_event(&group.changes, 0)


cdef void describe_loss(uint32_t rank, char* text) noexcept nogil:
    snprintf(text, CONTROL_TEXT, "rank %u is lost: %.400s", rank, last_error())


cdef void abort_apply(Group* group, ControlKind kind, uint64_t calls,
                      const char* reason) noexcept nogil:
    cdef uint32_t rank
    pthread_mutex_lock(&group.lock)
    cdef bint is_new = calls < group.last_call and group.calls < group.last_call
    # Tell the others first, since our own caller may exit as soon as it sees the abort.
    for rank in range(1, group.size if group.rank == 0 and (is_new or kind == LEAVE) else 0):
        send_control(control_of(group, rank), kind, 0, calls if is_new else group.last_call,
                     reason if is_new else group.abort_reason)
    if is_new:
        snprintf(group.abort_reason, CONTROL_TEXT, "%.*s", CONTROL_TEXT - 1, reason)
        atomic_set(&group.last_call, calls)
    pthread_mutex_unlock(&group.lock)
    group_changed(group)


cdef inline bint is_aborted(Group* group) noexcept nogil:
    return group.calls >= <uint64_t>atomic_get(&group.last_call)


cdef void abort_request(Group* group, const char* reason) noexcept nogil:
    cdef double deadline = now() + ABORT_TIMEOUT
    cdef int changes = atomic_get(&group.changes)
    if group.rank and not is_aborted(group):
        send_control(control_of(group, 0), ABORT, 0, 0, reason)
    while group.rank and not (is_aborted(group) or now() > deadline):
        futex_wait(&group.changes, changes, deadline)
        changes = atomic_get(&group.changes)
    abort_apply(group, ABORT, 0, reason)


cdef int abort_check(Group* group) noexcept nogil:
    if not is_aborted(group):
        return 0
    pthread_mutex_lock(&group.lock)
    fail(ECONNRESET, "the group has ended: %s", group.abort_reason)
    pthread_mutex_unlock(&group.lock)
    return -ECONNRESET


cdef int group_check(const Group* group) noexcept nogil:
    if group == NULL:
        return fail(EINVAL, "the group is NULL")
    return check_generation(group.generation) or (
        fail(EBADF, "the group is closed") if atomic_get(&group.closing) else 0)
