"""skiff.h's calls that find and describe the peer's windows."""
from libc.errno cimport EINVAL, ENOENT, ENXIO, ETIMEDOUT
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcpy, strlen, strncmp

from pyx.base.errors cimport fail, struct_export
from pyx.base.system cimport deadline_after
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport endpoint_enter, endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport Endpoint, RemoteWindow, WindowInfo
from pyx.engine.core.validate cimport device_code_name
from pyx.engine.core.window_table cimport (
    window_table_at, window_table_below, window_table_named, window_table_nth,
    window_table_prefixed,
)
from pyx.engine.core.wire cimport Announcement
from pyx.engine.link.rx cimport rx_unread
from pyx.engine.progress.progress cimport drain_and_release
from pyx.engine.progress.wait cimport wait_until
from pyx.engine.submit.request cimport plain_transfer
from pyx.engine.window.remote cimport dtype_of, name_of, shape_of, strides_of
from pyx.includes.api cimport (
    SKIFF_FENCE_PEER, SKIFF_PATH_FRAMES, SKIFF_PATH_MAPPED, SKIFF_PATH_NATIVE, skiff_endpoint,
    skiff_remote_info, skiff_run, skiff_transfer,
)

cdef const double FENCE_TIMEOUT = 1.0

cdef struct Query:
    const char* name  # NULL to look up by offset
    uint64_t offset
    bint is_prefix


cdef int export_info(const Endpoint* ep, const RemoteWindow* remote,
                     skiff_remote_info* out) noexcept nogil:
    cdef const Announcement* announcement = remote.announcement
    cdef skiff_remote_info info
    memset(&info, 0, sizeof(info))
    info.id, info.access = remote.id, remote.info.access
    info.offset, info.length = remote.info.offset, remote.info.length
    info.itemsize, info.ndim = announcement.itemsize, announcement.ndim
    memcpy(info.shape, shape_of(announcement), announcement.ndim * sizeof(uint64_t))
    memcpy(info.strides, strides_of(announcement), announcement.ndim * sizeof(int64_t))
    strcpy(info.name, name_of(announcement))
    strcpy(info.dtype, dtype_of(announcement))
    device_code_name(remote.info.device, info.device)
    cdef const char* path_name = ep.link.transport.frames_name
    info.path = SKIFF_PATH_FRAMES
    if remote.mapped != NULL:
        info.path, path_name = SKIFF_PATH_MAPPED, "mapped"
    elif remote.ipc_key != NULL:
        info.path, path_name = SKIFF_PATH_MAPPED, "cuda-ipc"
    elif remote.native and not remote.native_refused:
        info.path, path_name = SKIFF_PATH_NATIVE, ep.link.transport.native_name
    snprintf(info.path_name, sizeof(info.path_name), "%s", path_name)
    if remote.reason != NULL:
        strcpy(info.path_reason, remote.reason)
    return struct_export(out, &info, sizeof(info))


cdef int await_announcements(Endpoint* ep) noexcept nogil:
    """Makes a round trip, so that the announcements already sent have arrived. It gives up on a
    peer that neither responds nor announces a window for FENCE_TIMEOUT."""
    cdef skiff_transfer fence = plain_transfer(SKIFF_FENCE_PEER, 0, NULL, 0)
    cdef int result = -ETIMEDOUT
    cdef uint64_t announced = ep.windows.remote_ids - 1
    while result == -ETIMEDOUT and announced != ep.windows.remote_ids:
        announced = ep.windows.remote_ids
        endpoint_unlock(ep)
        result = skiff_run(<skiff_endpoint*>ep, &fence, FENCE_TIMEOUT)
        endpoint_lock(ep)
    return 0 if result == -ETIMEDOUT else result


cdef const RemoteWindow* find(Endpoint* ep, const Query* query) noexcept nogil:
    if query.is_prefix:
        return (NULL if ep.windows.remotes_changing
                else <RemoteWindow*>window_table_prefixed(&ep.windows.remote, query.name))
    if query.name == NULL:
        return <RemoteWindow*>window_table_at(&ep.windows.remote, query.offset)
    return <RemoteWindow*>window_table_named(&ep.windows.remote, query.name, 0)


cdef bint is_announced(Endpoint* ep, void* query) noexcept nogil:
    return ep.error or find(ep, <Query*>query) != NULL


cdef int await_window(Endpoint* ep, Query* query, double timeout) noexcept nogil:
    cdef int result = 0
    if query.name != NULL:
        drain_and_release(ep)
    if query.name == NULL or timeout != 0:
        result = wait_until(ep, is_announced, query, deadline_after(timeout))
    elif not is_announced(ep, query):
        result = await_announcements(ep)
    result = result or endpoint_error(ep)
    if result == 0 and find(ep, query) == NULL:
        return fail(ENOENT, "the peer has no window named '%s%s'", query.name,
                    <const char*>"..." if query.is_prefix else <const char*>"")
    return result


cdef int look_up(Endpoint* ep, Query query, double timeout, skiff_remote_info* out) noexcept nogil:
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    endpoint_hold(ep)  # waiting unlocks it, and another thread may close it then
    result = await_window(ep, &query, timeout) or export_info(ep, find(ep, &query), out)
    endpoint_unlock(ep)
    endpoint_drop(ep)
    return result


cdef int64_t list_offsets(Endpoint* ep, const char* prefix, uint64_t* offsets,
                          size_t capacity) noexcept nogil:
    cdef size_t at, count = 0, length = strlen(prefix)
    for at in range(ep.windows.remote.count):
        info = window_table_nth(&ep.windows.remote, at)
        if strncmp(info.name, prefix, length) == 0:
            if count < capacity:
                offsets[count] = info.offset
            count += 1
    return count


cdef public int64_t skiff_remote_find_all(skiff_endpoint* endpoint, const char* prefix,
                                          double timeout, uint64_t* offsets,
                                          size_t capacity) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef Query query = Query(prefix, 0, True)
    if prefix == NULL or (offsets == NULL and capacity > 0):
        return fail(EINVAL, "skiff_remote_find_all needs a prefix, and a place for the offsets")
    cdef int64_t result = endpoint_enter(ep)
    if result < 0:
        return result
    endpoint_hold(ep)
    result = await_window(ep, &query, timeout)
    result = result or list_offsets(ep, prefix, offsets, capacity)
    endpoint_unlock(ep)
    endpoint_drop(ep)
    return result


cdef public int skiff_remote_find(skiff_endpoint* endpoint, const char* name, double timeout,
                                  skiff_remote_info* out) noexcept nogil:
    if name == NULL:
        name = ""
    return look_up(<Endpoint*>endpoint, Query(name, 0, False), timeout, out)


cdef public int skiff_remote_await(skiff_endpoint* endpoint, uint64_t offset, double timeout,
                                   skiff_remote_info* out) noexcept nogil:
    return look_up(<Endpoint*>endpoint, Query(NULL, offset, False), timeout, out)


cdef public int skiff_remote_at(skiff_endpoint* endpoint, size_t index,
                                skiff_remote_info* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    if index == 0:
        drain_and_release(ep)
    result = endpoint_error(ep)
    if result == 0 and index < ep.windows.remote.count:
        result = export_info(ep, <RemoteWindow*>window_table_nth(&ep.windows.remote, index), out)
    elif result == 0:
        result = fail(ENOENT, "the peer has %zu windows", ep.windows.remote.count)
    endpoint_unlock(ep)
    return result


cdef const WindowInfo* window_containing(const Endpoint* ep, uint64_t offset) noexcept nogil:
    cdef const WindowInfo* window = window_table_below(&ep.windows.remote, offset)
    return window if window != NULL and offset - window.offset < window.length else NULL


cdef public int skiff_remote_span(skiff_endpoint* endpoint, uint64_t offset, uint64_t* length,
                                  uint32_t* access) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    if rx_unread(ep) > 0 or (ep.link.ordered and window_containing(ep, offset) == NULL):
        drain_and_release(ep)
    cdef const WindowInfo* window = window_containing(ep, offset)
    result = endpoint_error(ep)
    if result == 0 and window == NULL:
        result = fail(ENXIO, "the peer has no window at offset %#lx", offset)
    elif result == 0:
        length[0], access[0] = window.length - (offset - window.offset), window.access
    endpoint_unlock(ep)
    return result
