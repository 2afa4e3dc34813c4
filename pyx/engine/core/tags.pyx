"""Counts a window's notifications, and queues the tags of those that have one."""
from libc.errno cimport ENOSPC
from libc.stdlib cimport calloc, free, malloc

from pyx.base.errors cimport fail, fail_memory
from pyx.includes.api cimport SKIFF_MAX_TAGS
from pyx.includes.atomic cimport atomic_add, atomic_replace, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock


cdef int fail_too_many_tags() noexcept nogil:
    return fail(ENOSPC, "a connection may have %d tags unread; the windows' owner must wait for "
                "its notifications before more are sent", SKIFF_MAX_TAGS)


cdef int tag_new(TagCount** count, uint64_t value, Tag** out) noexcept nogil:
    if count[0] == NULL:
        count[0] = <TagCount*>calloc(1, sizeof(TagCount))
        if count[0] == NULL:
            return fail_memory()
        count[0].references = 1
    if count[0].received - atomic_get(&count[0].taken) >= <uint64_t>SKIFF_MAX_TAGS:
        return fail_too_many_tags()
    out[0] = <Tag*>malloc(sizeof(Tag))
    if out[0] == NULL:
        return fail_memory()
    out[0][0] = Tag(NULL, count[0], value, 0)
    count[0].received += 1
    atomic_add(&count[0].references, 1)
    return 0


cdef void tag_count_drop(TagCount* count) noexcept nogil:
    if count != NULL and atomic_add(&count.references, -1) == 0:
        free(count)


cdef void tag_free(Tag* tag) noexcept nogil:
    if tag != NULL:
        atomic_add(&tag.count.taken, 1)
        tag_count_drop(tag.count)
        free(tag)


cdef void notification_add(Notifications* notifications, Tag* tag) noexcept nogil:
    if tag == NULL:
        atomic_add(&notifications.arrived, 1)
        return
    pthread_mutex_lock(&notifications.lock)
    if notifications.closed:
        tag_free(tag)
    else:
        atomic_set(&notifications.has_tags, True)
        tag.number = atomic_add(&notifications.arrived, 1)
        (&notifications.last.next if notifications.first != NULL else &notifications.first)[0] = tag
        notifications.last = tag
    pthread_mutex_unlock(&notifications.lock)


cdef int64_t take_number(Notifications* notifications, int64_t arrived) noexcept nogil:
    """The number of the notification that it took, or 0."""
    cdef int64_t taken = atomic_get(&notifications.taken)
    while taken < arrived and not atomic_replace(&notifications.taken, taken, taken + 1):
        taken = atomic_get(&notifications.taken)
    return taken + 1 if taken < arrived else 0


cdef bint notification_try(Notifications* notifications, Tag** tag) noexcept nogil:
    cdef int64_t arrived = atomic_get(&notifications.arrived)  # first, so none of them has a tag
    tag[0] = NULL
    if not atomic_get(&notifications.has_tags):
        return take_number(notifications, arrived) != 0
    pthread_mutex_lock(&notifications.lock)
    cdef int64_t number = 0 if notifications.closed else take_number(notifications, arrived)
    if notifications.first != NULL and notifications.first.number == number:
        tag[0] = notifications.first
        notifications.first = tag[0].next
    pthread_mutex_unlock(&notifications.lock)
    return number != 0


cdef void notifications_close(Notifications* notifications) noexcept nogil:
    pthread_mutex_lock(&notifications.lock)
    notifications.closed = True
    while notifications.first != NULL:
        tag, notifications.first = notifications.first, notifications.first.next
        tag_free(tag)
    pthread_mutex_unlock(&notifications.lock)
