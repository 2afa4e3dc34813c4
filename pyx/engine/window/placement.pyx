"""Chooses a new window's offset, and checks that its name is free."""
from libc.errno cimport EADDRINUSE, EDQUOT, EEXIST, EINVAL, ENOMEM
from libc.stdint cimport INT64_MAX, uint64_t
from libc.string cimport memcpy

from pyx.base.errors cimport fail, fail_system
from pyx.engine.core.locks cimport check_listener_locked, check_locked
from pyx.engine.core.types cimport Endpoint, Listener, WindowInfo, WindowTable
from pyx.engine.core.window_table cimport (
    window_table_add, window_table_named, window_table_overlap, window_table_remove,
)
from pyx.engine.core.wire cimport FRAME_NOTIFY, MAX_WINDOWS, Frame
from pyx.includes.api cimport SKIFF_AUTO_OFFSETS, SKIFF_LISTENER_OFFSETS
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport getrandom

cdef const uint64_t OFFSET_STEP = 4096


cdef int check_can_add(const WindowTable* windows, size_t count, const char* name) noexcept nogil:
    """`count` is how many of the table's windows have the same owner as the new one."""
    if count >= MAX_WINDOWS:
        return fail(EDQUOT, "a listener or an endpoint may have %d windows; close some",
                    MAX_WINDOWS)
    cdef WindowInfo* same_name = window_table_named(windows, name, 0) if name[0] else NULL
    while same_name != NULL:
        if not atomic_get(&(<Window*>same_name).deregistered):
            return fail(EEXIST, "there is already a window named '%s'; close it first", name)
        same_name = window_table_named(windows, name, same_name.offset + 1)
    return 0


cdef inline uint64_t offset_after(const WindowInfo* info) noexcept nogil:
    # With a gap, so that a range that overruns one window is in no other.
    return (info.offset + info.length) // OFFSET_STEP * OFFSET_STEP + 2 * OFFSET_STEP


cdef int place_automatic(WindowInfo* info, const WindowTable* windows, uint64_t* next_offset,
                         uint64_t limit) noexcept nogil:
    """Automatic offsets are never used twice, so a stale one finds nothing."""
    cdef const WindowInfo* overlapping = info
    info.offset = next_offset[0]
    while overlapping != NULL:
        if info.offset + info.length >= limit:
            return fail(ENOMEM, "the window space is used up; connect again")
        overlapping = window_table_overlap(windows, info.offset, info.length)
        if overlapping != NULL:
            info.offset = offset_after(overlapping)
    next_offset[0] = offset_after(info)
    return 0


cdef int check_fixed(const WindowInfo* info, const WindowTable* windows) noexcept nogil:
    if (info.offset >= SKIFF_LISTENER_OFFSETS
            or info.length > SKIFF_LISTENER_OFFSETS - info.offset):
        return fail(EINVAL, "a fixed window must end by offset %#lx", SKIFF_LISTENER_OFFSETS)
    if window_table_overlap(windows, info.offset, info.length) != NULL:
        return fail(EADDRINUSE, "another window has offsets from %#lx on", info.offset)
    return 0


cdef int randomise_first_offset(Listener* listener) noexcept nogil:
    """So that an offset from an earlier listener at the same address finds nothing either."""
    cdef uint64_t steps
    if listener.next_offset != SKIFF_LISTENER_OFFSETS:
        return 0
    if getrandom(&steps, sizeof(steps), 0) < 0:
        return fail_system("cannot draw the listener's first offset")
    listener.next_offset += (steps >> 16) * OFFSET_STEP  # in the first half of its space
    return 0


cdef int place_in_endpoint(Endpoint* ep, Window* window) noexcept nogil:
    check_locked(ep)
    cdef const WindowTable* ours = &ep.windows.local
    cdef int result = check_can_add(ours, ours.count - ep.windows.listener_count, window.info.name)
    if result < 0 or window.is_fixed:
        return result or check_fixed(&window.info, ours)
    ep.windows.next_offset = ep.windows.next_offset or SKIFF_AUTO_OFFSETS
    return place_automatic(&window.info, ours, &ep.windows.next_offset, SKIFF_LISTENER_OFFSETS)


cdef int place_in_listener(Listener* listener, Window* window) noexcept nogil:
    check_listener_locked(listener)
    if window.is_fixed:
        return fail(EINVAL, "a listener's window cannot have a fixed offset")
    return (check_can_add(&listener.windows, listener.windows.count, window.info.name)
            or randomise_first_offset(listener)
            or place_automatic(&window.info, &listener.windows, &listener.next_offset, INT64_MAX))


cdef int windows_place(WindowTable* table, Window** windows, size_t count) noexcept nogil:
    cdef size_t at, added
    cdef int result
    for at in range(count):
        window = windows[at]
        result = (place_in_listener(window.listener, window) if window.listener != NULL
                  else place_in_endpoint(window.endpoint, window))
        result = result or window_table_add(table, &window.info)
        if result < 0:
            for added in range(at):
                window_table_remove(table, &windows[added].info)
            return result
        notification = Frame(FRAME_NOTIFY, 0, 0, 0, 0, window.info.offset, 0, 0)
        memcpy(window.region.notification, &notification, sizeof(window.region.notification))
    return 0
