"""Why a group has ended. Rank 0 decides, so that every survivor names the same, first, culprit."""
from libc.errno cimport ECONNRESET
from libc.stdio cimport snprintf

from pyx.base.errors cimport fail, last_error
from pyx.group.model cimport FOR_CONTROL, GOODBYE, VERDICT, WORD_TEXT
from pyx.group.words cimport word_send
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef const double HEARING_TIME = 0.5


cdef void announce_change(Group* group) noexcept nogil:
    atomic_add(&group.changes, 1)
    futex_wake(&group.changes)


cdef void describe_loss(uint32_t rank, char* text) noexcept nogil:
    snprintf(text, WORD_TEXT, "rank %u is lost: %.400s", rank, last_error())


cdef void verdict_adopt(Group* group, WordKind kind, uint64_t calls,
                        const char* reason) noexcept nogil:
    cdef uint32_t rank
    pthread_mutex_lock(&group.lock)
    cdef bint is_news = calls < group.last_call and group.calls < group.last_call
    # The others hear first, since our own caller may exit as soon as it has.
    for rank in range(1, group.size if group.rank == 0 and (is_news or kind == GOODBYE) else 0):
        word_send(group.members[rank].links[<int>FOR_CONTROL].open, kind, 0,
                  calls if is_news else group.last_call, reason if is_news else group.verdict)
    if is_news:
        snprintf(group.verdict, WORD_TEXT, "%.*s", WORD_TEXT - 1, reason)
        atomic_set(&group.last_call, calls)
    pthread_mutex_unlock(&group.lock)
    announce_change(group)


cdef inline bint has_ended(Group* group) noexcept nogil:
    return group.calls >= <uint64_t>atomic_get(&group.last_call)


cdef void verdict_seek(Group* group, const char* reason) noexcept nogil:
    cdef double deadline = now() + HEARING_TIME
    cdef int changes = atomic_get(&group.changes)
    if group.rank and not has_ended(group):
        word_send(group.members[0].links[<int>FOR_CONTROL].open, VERDICT, 0, 0, reason)
    while group.rank and not (has_ended(group) or now() > deadline):
        futex_wait(&group.changes, changes, deadline)
        changes = atomic_get(&group.changes)
    verdict_adopt(group, VERDICT, 0, reason)


cdef int verdict_check(Group* group) noexcept nogil:
    if not has_ended(group):
        return 0
    pthread_mutex_lock(&group.lock)
    fail(ECONNRESET, "the group has ended: %s", group.verdict)
    pthread_mutex_unlock(&group.lock)
    return -ECONNRESET
