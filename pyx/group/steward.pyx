"""A thread that opens links and passes on verdicts, whatever the program is doing.

Either rank of a pair may dial. If both do at once, the higher one's connection is kept.
"""
from libc.errno cimport EAGAIN, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdio cimport snprintf
from libc.stdlib cimport malloc

from pyx.base.errors cimport fail, last_error
from pyx.base.system cimport thread_start
from pyx.group.model cimport (
    FOR_CONTROL, GOODBYE, NUMERIC_ADDRESS, REFUSAL, VERDICT, WELCOME, WORD_TEXT, Hello, Link,
    Member, Word,
)
from pyx.group.verdicts cimport announce_change, describe_loss, verdict_adopt
from pyx.group.words cimport group_dial, hello_of, link_drop, word_send, word_take
from pyx.includes.api cimport (
    SKIFF_CAN_RECV, SKIFF_ENDED, SKIFF_WATCH_WAITING, skiff_accept, skiff_connect_wait,
    skiff_endpoint, skiff_listener_watch, skiff_state, skiff_unwatch, skiff_watch,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set, atomic_set_pointer, atomic_swap
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, futex_wake


cdef void stir(void* group, unsigned state) noexcept nogil:
    atomic_add(&(<Group*>group).stirs, 1)
    futex_wake(&(<Group*>group).stirs)


cdef void stir_for(void* member, unsigned state) noexcept nogil:
    if state & (SKIFF_CAN_RECV | SKIFF_ENDED):
        atomic_set(&(<Member*>member).stirred, True)
        stir((<Member*>member).group, state)


cdef int steward_dial(Group* group, uint32_t rank, Purpose purpose) noexcept nogil:
    cdef Member* member = &group.members[rank]
    cdef Link* link = &member.links[<int>purpose]
    cdef const char* address = group.addresses + rank * NUMERIC_ADDRESS
    cdef int result = 0
    pthread_mutex_lock(&group.lock)
    if link.open == NULL and member.unreachable != NULL:
        result = fail(member.unreachable.code, "%s", member.unreachable.text)
    elif link.open == NULL and link.dialled == NULL:
        result = (group_dial(group, address, purpose, group.name, &link.dialled)
                  or skiff_watch(link.dialled, SKIFF_WATCH_WAITING, stir_for, member,
                                 &link.watcher))
    pthread_mutex_unlock(&group.lock)
    return result


cdef void answer_dial(Group* group, skiff_endpoint* caller) noexcept nogil:
    cdef Hello hello
    cdef Link* link
    cdef bint kept = False
    if (hello_of(group, caller, &hello) and hello.rank < group.size
            and hello.purpose < <unsigned>FOR_CONTROL):
        link = &group.members[hello.rank].links[hello.purpose]
        pthread_mutex_lock(&group.lock)
        kept = link.open == NULL and (link.dialled == NULL or hello.rank > group.rank)
        word_send(caller, WELCOME if kept else REFUSAL, EAGAIN, 0, "")
        if kept:
            atomic_set_pointer(&link.open, caller)
        pthread_mutex_unlock(&group.lock)
    announce_change(group)
    if not kept:
        link_drop(caller)


cdef void finish_dial(Member* member, Link* link) noexcept nogil:
    cdef Group* group = member.group
    cdef Word word
    pthread_mutex_lock(&group.lock)
    dialled = link.dialled
    if dialled == NULL or not skiff_state(dialled) & (SKIFF_CAN_RECV | SKIFF_ENDED):
        pthread_mutex_unlock(&group.lock)
        return
    cdef int result = skiff_connect_wait(dialled, 0) or word_take(dialled, &word, 1)
    if result == 0 and word.kind == <unsigned>WELCOME and link.open == NULL:
        atomic_set_pointer(&link.open, dialled)
    elif result < 0 and member.unreachable == NULL:
        member.unreachable = <Word*>malloc(sizeof(Word))
        if member.unreachable != NULL:
            member.unreachable.code = -result
            snprintf(member.unreachable.text, WORD_TEXT, "%.*s", WORD_TEXT - 1, last_error())
    skiff_unwatch(link.watcher)
    link.dialled, link.watcher = NULL, NULL
    pthread_mutex_unlock(&group.lock)
    announce_change(group)
    if link.open != dialled:
        link_drop(dialled)


cdef void hear(Member* member, skiff_endpoint* control) noexcept nogil:
    cdef Word word
    cdef int result = 0
    while result != -ETIMEDOUT and not member.has_left and (
            skiff_state(control) & (SKIFF_CAN_RECV | SKIFF_ENDED)):
        result = word_take(control, &word, 1)
        if result < 0:
            describe_loss(member - member.group.members, word.text)
        member.has_left = result < 0 or word.kind == <unsigned>GOODBYE
        verdict_adopt(member.group, VERDICT, 0 if result < 0 else word.calls, word.text)


cdef void attend(Member* member) noexcept nogil:
    cdef int purpose
    for purpose in range(<int>FOR_CONTROL):
        finish_dial(member, &member.links[purpose])
    if member.links[<int>FOR_CONTROL].open != NULL:
        hear(member, member.links[<int>FOR_CONTROL].open)


cdef void* serve(void* started) noexcept nogil:
    cdef Group* group = <Group*>started
    cdef skiff_endpoint* caller
    cdef uint32_t rank
    cdef int stirs = atomic_get(&group.stirs)
    while not atomic_get(&group.closing):
        while skiff_accept(group.listener, 0, &caller) == 0:
            answer_dial(group, caller)
        for rank in range(group.size):
            if atomic_swap(&group.members[rank].stirred, False):
                attend(&group.members[rank])
        futex_wait(&group.stirs, stirs, INFINITY)
        stirs = atomic_get(&group.stirs)
    pthread_mutex_lock(&group.lock)  # which keeps the group until we have let go of it
    atomic_set(&group.has_steward, False)
    futex_wake(&group.has_steward)
    pthread_mutex_unlock(&group.lock)
    return NULL


cdef int steward_start(Group* group) noexcept nogil:
    cdef int result = skiff_listener_watch(group.listener, stir, group, &group.watcher)
    cdef uint32_t rank
    for rank in range(group.size):
        control = &group.members[rank].links[<int>FOR_CONTROL]
        if result == 0 and control.open != NULL:
            result = skiff_watch(control.open, 0, stir_for, &group.members[rank], &control.watcher)
    group.has_steward = True
    result = result or thread_start("skiff-steward", serve, group)
    if result < 0:
        group.has_steward = False
    return result


cdef void steward_stop(Group* group) noexcept nogil:
    stir(group, 0)
    while atomic_get(&group.has_steward):
        futex_wait(&group.has_steward, True, INFINITY)
    pthread_mutex_lock(&group.lock)
    pthread_mutex_unlock(&group.lock)
