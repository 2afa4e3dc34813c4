"""Our copy of the peer's window table."""
from libc.errno cimport ENOENT, ENOMEM, ENXIO, EPERM, ESTALE, ETIMEDOUT
from libc.stdint cimport INT64_MAX, uint32_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset, strcpy, strdup

from pyx.api cimport (
    SKIFF_FENCE_PEER, SKIFF_MAX_DIMS, SKIFF_MAX_DTYPE, SKIFF_MAX_NAME, SKIFF_MAX_TEXT, SKIFF_OPENCL,
    SKIFF_PATH_FRAMES, SKIFF_PATH_MAPPED, SKIFF_PATH_NATIVE, skiff_endpoint, skiff_remote_info,
    skiff_run, skiff_transfer,
)
from pyx.atomic cimport atomic_add
from pyx.engine.access cimport device_code_name, shape_fits, type_named
from pyx.engine.catalog cimport (
    catalog_add, catalog_at, catalog_below, catalog_clear, catalog_named, catalog_overlap,
    catalog_remove,
)
from pyx.engine.endpoint cimport (
    endpoint_drop, endpoint_enter, endpoint_error, endpoint_hold, endpoint_lock, endpoint_unlock,
    protocol_error,
)
from pyx.engine.errors cimport fail, fail_memory, last_error, struct_export
from pyx.engine.haul cimport haul_close
from pyx.engine.model cimport Extent, Op
from pyx.engine.op cimport op_owe
from pyx.engine.progress cimport catch_up, unread_bytes, wait_until
from pyx.engine.request cimport plain_transfer
from pyx.engine.system cimport deadline_after, live
from pyx.engine.wire cimport (
    ANNOUNCE_NO_KEY, ANNOUNCE_SHARED, ANNOUNCE_STREAM, FRAME_RELEASE, MAX_WINDOWS, Announcement,
    Frame,
)
from pyx.memory.kind cimport Share
from transports.contract cimport skiff_reach


cdef extern from "<string.h>" nogil:
    char* strndup(const char* text, size_t limit)

cdef const double LOOKUP_TIME = 1.0


cdef inline const uint64_t* shape_of(const Announcement* announcement) noexcept nogil:
    return <const uint64_t*>(announcement + 1)


cdef inline const char* name_of(const Announcement* announcement) noexcept nogil:
    return <const char*>(shape_of(announcement) + announcement.ndim)


cdef inline const char* dtype_of(const Announcement* announcement) noexcept nogil:
    return name_of(announcement) + announcement.name_size


cdef inline const char* key_of(const Announcement* announcement) noexcept nogil:
    return dtype_of(announcement) + announcement.dtype_size


cdef bint is_well_formed(const Frame* frame, const Announcement* announcement) noexcept nogil:
    return (frame.extra >= sizeof(Announcement) and announcement.ndim <= SKIFF_MAX_DIMS
            and 0 < announcement.name_size <= SKIFF_MAX_NAME
            and 0 < announcement.dtype_size <= SKIFF_MAX_DTYPE
            and announcement.device >> 16 <= SKIFF_OPENCL
            and key_of(announcement) - <const char*>announcement <= frame.extra
            and dtype_of(announcement)[-1] == 0 and key_of(announcement)[-1] == 0
            and frame.offset <= <uint64_t>INT64_MAX
            and frame.length <= <uint64_t>INT64_MAX - frame.offset
            and shape_fits(shape_of(announcement), announcement.ndim, announcement.itemsize,
                           frame.length))


cdef int attach(Endpoint* ep, Remote* remote, size_t key_length) noexcept nogil:
    cdef skiff_reach reach
    memset(&reach, 0, sizeof(reach))
    cdef int result = ep.transport.attach(ep.link, key_of(remote.announcement), key_length,
                                          remote.extent.length, remote.extent.access, &reach)
    remote.mapped, remote.native = <char*>reach.mapped, reach.native
    remote.native_refused = ep.transport.put == NULL and ep.transport.start == NULL
    remote.reason = strdup(reach.reason) if reach.reason[0] else NULL
    return result


cdef int take_announce(Endpoint* ep) noexcept nogil:
    cdef const Frame* frame = &ep.arrival.frame
    cdef Announcement* announcement = <Announcement*>ep.arrival.extra
    if (not is_well_formed(frame, announcement)
            or catalog_overlap(&ep.remotes, frame.offset, frame.length) != NULL):
        return protocol_error("a malformed window")
    if ep.remotes.count >= 2 * MAX_WINDOWS:
        return protocol_error("too many windows")
    cdef Remote* remote = <Remote*>calloc(1, sizeof(Remote))
    if remote == NULL:
        return fail_memory()
    atomic_add(&live().remote_windows, 1)
    remote.burden = sizeof(Remote) + frame.extra + SKIFF_MAX_TEXT
    atomic_add(&ep.burden, remote.burden)
    ep.arrival.extra = NULL
    ep.remote_ids += 1
    ep.changed = True
    remote.id, remote.announcement = ep.remote_ids, announcement
    remote.extent = Extent(frame.offset, frame.length, announcement.access,
                           type_named(dtype_of(announcement)), name_of(announcement),
                           announcement.device)
    remote.has_stream = frame.flags & ANNOUNCE_STREAM
    cdef int result = 0
    cdef size_t key_length = <char*>announcement + frame.extra - key_of(announcement)
    if frame.flags & ANNOUNCE_NO_KEY:
        remote.reason = strndup(key_of(announcement), min(key_length, <size_t>SKIFF_MAX_TEXT - 1))
    elif frame.flags & ANNOUNCE_SHARED:
        remote.share = <const Share*>key_of(announcement)
        if key_length != sizeof(Share) or not ep.instant:
            result = protocol_error("a malformed window")
    elif ep.transport.attach != NULL:
        result = attach(ep, remote, key_length)
    result = result or catalog_add(&ep.remotes, &remote.extent)
    if result < 0:
        remote_free(ep, remote)
    return result


cdef int take_withdraw(Endpoint* ep) noexcept nogil:
    """New transfers fail from now on. The release queues behind those already issued."""
    cdef Remote* remote = <Remote*>catalog_at(&ep.remotes, ep.arrival.frame.offset)
    if remote == NULL:
        return protocol_error("the withdrawal of no window")
    cdef Op* release = op_owe(ep, FRAME_RELEASE)
    if release == NULL:
        return -ENOMEM
    catalog_remove(&ep.remotes, &remote.extent)
    release.offset, release.target = remote.extent.offset, remote
    return 0


cdef int remote_for(Endpoint* ep, uint64_t id, uint64_t offset, Remote** out) noexcept nogil:
    """The window that a transfer names. Its range is not checked here."""
    cdef size_t at
    out[0] = <Remote*>catalog_below(&ep.remotes, offset)
    if id == 0 or (out[0] != NULL and out[0].id == id):
        return 0
    for at in range(ep.remotes.count):
        out[0] = <Remote*>ep.remotes.by_offset[at]
        if out[0].id == id:
            return 0
    return fail(ESTALE, "the peer has closed this window")


cdef void remote_refuse_native(Remote* remote) noexcept nogil:
    """For the reason in this thread's last error."""
    if remote.reason != NULL:
        fail(EPERM, "%s; %s", remote.reason, last_error())
    free(remote.reason)
    remote.reason = strndup(last_error(), SKIFF_MAX_TEXT - 1)
    remote.native_refused = True


cdef void remote_free(Endpoint* ep, Remote* remote) noexcept nogil:
    if remote.mapped != NULL or remote.native:
        ep.transport.detach(ep.link, remote.mapped, remote.native, remote.extent.length)
    haul_close(remote)
    atomic_add(&ep.burden, -remote.burden)
    free(remote.announcement)
    free(remote.reason)
    free(remote)
    atomic_add(&live().remote_windows, -1)


cdef void remotes_clear(Endpoint* ep) noexcept nogil:
    cdef size_t at
    for at in range(ep.remotes.count):
        remote_free(ep, <Remote*>ep.remotes.by_offset[at])
    catalog_clear(&ep.remotes)


cdef int export(const Endpoint* ep, const Remote* remote, skiff_remote_info* out) noexcept nogil:
    cdef const Announcement* announcement = remote.announcement
    cdef skiff_remote_info info
    memset(&info, 0, sizeof(info))
    info.id, info.access = remote.id, remote.extent.access
    info.offset, info.length = remote.extent.offset, remote.extent.length
    info.itemsize, info.ndim = announcement.itemsize, announcement.ndim
    memcpy(info.shape, shape_of(announcement), announcement.ndim * sizeof(uint64_t))
    strcpy(info.name, name_of(announcement))
    strcpy(info.dtype, dtype_of(announcement))
    device_code_name(remote.extent.device, info.device)
    cdef const char* path_name = ep.transport.frames_name
    info.path = SKIFF_PATH_FRAMES
    if remote.mapped != NULL:
        info.path, path_name = SKIFF_PATH_MAPPED, "mapped"
    elif remote.share != NULL:
        info.path, path_name = SKIFF_PATH_MAPPED, "cuda-ipc"
    elif remote.native and not remote.native_refused:
        info.path, path_name = SKIFF_PATH_NATIVE, ep.transport.native_name
    snprintf(info.path_name, sizeof(info.path_name), "%s", path_name)
    if remote.reason != NULL:
        strcpy(info.path_reason, remote.reason)
    return struct_export(out, &info, sizeof(info))


cdef bint is_known(Endpoint* ep, void* name) noexcept nogil:
    return ep.error or catalog_named(&ep.remotes, <const char*>name, 0) != NULL


cdef int await_announcements(Endpoint* ep) noexcept nogil:
    cdef skiff_transfer fence = plain_transfer(SKIFF_FENCE_PEER, 0, NULL, 0)
    endpoint_unlock(ep)
    cdef int result = skiff_run(<skiff_endpoint*>ep, &fence, LOOKUP_TIME)
    endpoint_lock(ep)
    return 0 if result == -ETIMEDOUT else result


cdef int find(Endpoint* ep, const char* name, double timeout,
              skiff_remote_info* out) noexcept nogil:
    cdef int result = 0
    catch_up(ep)
    if timeout != 0:
        result = wait_until(ep, is_known, <void*>name, deadline_after(timeout))
    elif not is_known(ep, <void*>name):
        result = await_announcements(ep)
    result = result or endpoint_error(ep)
    if result < 0:
        return result
    cdef const Remote* remote = <Remote*>catalog_named(&ep.remotes, name, 0)
    if remote == NULL:
        return fail(ENOENT, "the peer has no window named '%s'", name)
    return export(ep, remote, out)


cdef public int skiff_remote_find(skiff_endpoint* endpoint, const char* name, double timeout,
                                  skiff_remote_info* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result == 0:
        endpoint_hold(ep)
        result = find(ep, name if name != NULL else <const char*>"", timeout, out)
        endpoint_unlock(ep)
        endpoint_drop(ep)
    return result


cdef bint is_announced(Endpoint* ep, void* offset) noexcept nogil:
    return ep.error or catalog_at(&ep.remotes, (<uint64_t*>offset)[0]) != NULL


cdef public int skiff_remote_await(skiff_endpoint* endpoint, uint64_t offset, double timeout,
                                   skiff_remote_info* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result == 0:
        endpoint_hold(ep)
        result = (wait_until(ep, is_announced, &offset, deadline_after(timeout))
                  or endpoint_error(ep)
                  or export(ep, <Remote*>catalog_at(&ep.remotes, offset), out))
        endpoint_unlock(ep)
        endpoint_drop(ep)
    return result


cdef public int skiff_remote_at(skiff_endpoint* endpoint, size_t index,
                                skiff_remote_info* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    if index == 0:
        catch_up(ep)
    result = endpoint_error(ep)
    if result == 0 and index < ep.remotes.count:
        result = export(ep, <Remote*>ep.remotes.by_offset[index], out)
    elif result == 0:
        result = fail(ENOENT, "the peer has %zu windows", ep.remotes.count)
    endpoint_unlock(ep)
    return result


cdef const Extent* window_around(const Endpoint* ep, uint64_t offset) noexcept nogil:
    cdef const Extent* window = catalog_below(&ep.remotes, offset)
    return window if window != NULL and offset - window.offset < window.length else NULL


cdef public int skiff_remote_span(skiff_endpoint* endpoint, uint64_t offset, uint64_t* length,
                                  uint32_t* access) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    if unread_bytes(ep) > 0 or (ep.ordered and window_around(ep, offset) == NULL):
        catch_up(ep)
    cdef const Extent* window = window_around(ep, offset)
    result = endpoint_error(ep)
    if result == 0 and window == NULL:
        result = fail(ENXIO, "the peer has no window at offset %#lx", offset)
    elif result == 0:
        length[0], access[0] = window.length - (offset - window.offset), window.access
    endpoint_unlock(ep)
    return result
