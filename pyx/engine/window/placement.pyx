"""Finds a new window a place among its owner's offsets and names."""
from libc.errno cimport EADDRINUSE, EDQUOT, EEXIST, EINVAL, ENOMEM
from libc.stdint cimport INT64_MAX, uint64_t

from pyx.base.errors cimport fail, fail_system
from pyx.engine.core.locks cimport check_listener_locked
from pyx.engine.core.types cimport Catalog, Extent
from pyx.engine.core.window_table cimport catalog_named, catalog_overlap
from pyx.engine.core.wire cimport MAX_WINDOWS
from pyx.includes.api cimport SKIFF_AUTO_OFFSETS, SKIFF_LISTENER_OFFSETS
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport getrandom

cdef const uint64_t OFFSET_STEP = 4096


cdef int check_name(const Catalog* windows, const char* name) noexcept nogil:
    cdef Extent* namesake = catalog_named(windows, name, 0) if name[0] else NULL
    while namesake != NULL:
        if not atomic_get(&(<Window*>namesake).withdrawn):
            return fail(EEXIST, "there is already a window named '%s'; close it first", name)
        namesake = catalog_named(windows, name, namesake.offset + 1)
    return 0


cdef int check_room(size_t count) noexcept nogil:
    if count < MAX_WINDOWS:
        return 0
    return fail(EDQUOT, "a listener or an endpoint may have %d windows; close some", MAX_WINDOWS)


cdef inline uint64_t offset_after(const Extent* extent) noexcept nogil:
    # With a gap, so that a range that overruns one window is in no other.
    return (extent.offset + extent.length) // OFFSET_STEP * OFFSET_STEP + 2 * OFFSET_STEP


cdef int place(Extent* extent, const Catalog* windows, uint64_t* next_offset,
               uint64_t limit) noexcept nogil:
    """Automatic offsets are never used twice, so a stale one finds nothing."""
    cdef const Extent* obstacle = extent
    extent.offset = next_offset[0]
    while obstacle != NULL:
        if extent.offset + extent.length >= limit:
            return fail(ENOMEM, "the window space is used up; connect again")
        obstacle = catalog_overlap(windows, extent.offset, extent.length)
        if obstacle != NULL:
            extent.offset = offset_after(obstacle)
    next_offset[0] = offset_after(extent)
    return 0


cdef int place_fixed(const Extent* extent, const Catalog* windows) noexcept nogil:
    if (extent.offset >= SKIFF_LISTENER_OFFSETS
            or extent.length > SKIFF_LISTENER_OFFSETS - extent.offset):
        return fail(EINVAL, "a fixed window must end by offset %#lx", SKIFF_LISTENER_OFFSETS)
    if catalog_overlap(windows, extent.offset, extent.length) != NULL:
        return fail(EADDRINUSE, "another window has offsets from %#lx on", extent.offset)
    return 0


cdef int draw_first_offset(Listener* listener) noexcept nogil:
    """So that an offset from an earlier listener at the same address finds nothing either."""
    cdef uint64_t steps
    if listener.next_offset != SKIFF_LISTENER_OFFSETS:
        return 0
    if getrandom(&steps, sizeof(steps), 0) < 0:
        return fail_system("cannot draw the listener's first offset")
    listener.next_offset += (steps >> 16) * OFFSET_STEP  # in the first half of its space
    return 0


cdef int window_place(Endpoint* ep, Window* window, bint is_fixed) noexcept nogil:
    cdef int result = (check_room(ep.windows.local.count - ep.windows.listener_count)
                       or check_name(&ep.windows.local, window.extent.name))
    if result < 0 or is_fixed:
        return result or place_fixed(&window.extent, &ep.windows.local)
    ep.windows.next_offset = ep.windows.next_offset or SKIFF_AUTO_OFFSETS
    return place(&window.extent, &ep.windows.local, &ep.windows.next_offset, SKIFF_LISTENER_OFFSETS)


cdef int window_place_in_listener(Listener* listener, Window* window) noexcept nogil:
    check_listener_locked(listener)
    return (check_room(listener.windows.count)
            or check_name(&listener.windows, window.extent.name) or draw_first_offset(listener)
            or place(&window.extent, &listener.windows, &listener.next_offset, INT64_MAX))
