# A window's notifications, and their tags. Only tag_new needs a lock: that of the count's endpoint.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Notifications, Tag, TagCount
from pyx.includes.atomic cimport atomic_get

# Makes the count too, if that is NULL. Fails with ENOSPC if SKIFF_MAX_TAGS of its tags are unread.
cdef extern int tag_new(TagCount** count, uint64_t value, Tag** tag) noexcept nogil
# A freed tag counts as read. Both take NULL.
cdef extern void tag_free(Tag* tag) noexcept nogil
cdef extern void tag_count_drop(TagCount* count) noexcept nogil
cdef extern int fail_too_many_tags() noexcept nogil

# Takes over the tag, which may be NULL.
cdef extern void notification_add(Notifications* notifications, Tag* tag) noexcept nogil
# Takes the oldest, if there is one. The caller then frees `tag`, which may be NULL.
cdef extern bint notification_try(Notifications* notifications, Tag** tag) noexcept nogil
# Discards the unread tags, and any that arrive later.
cdef extern void notifications_close(Notifications* notifications) noexcept nogil


cdef inline int64_t notifications_unread(const Notifications* notifications) noexcept nogil:
    return atomic_get(&notifications.arrived) - atomic_get(&notifications.taken)
