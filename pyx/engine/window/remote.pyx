"""Our copy of the peer's window table."""
from libc.errno cimport ENOMEM, EPERM, ESTALE
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset, strdup

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.system cimport live
from pyx.engine.core.endpoint cimport endpoint_changed, peer_bytes_add, protocol_error
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_enqueue_charged, op_enqueue_urgent
from pyx.engine.core.references cimport remote_free
from pyx.engine.core.types cimport Op, WindowInfo
from pyx.engine.core.validate cimport shape_fits, strides_are_dense, type_from_dtype
from pyx.engine.core.window_table cimport (
    window_table_add, window_table_at, window_table_below, window_table_clear, window_table_nth,
    window_table_overlap, window_table_remove, window_table_with_id,
)
from pyx.engine.core.wire cimport (
    ANNOUNCE_IPC, ANNOUNCE_LOCKING, ANNOUNCE_NO_RKEY, ANNOUNCE_STREAM, FRAME_LOCKING_SEEN,
    FRAME_RELEASE, MAX_WINDOWS, MORE_FOLLOW, Frame, IpcWindow,
)
from pyx.engine.pipeline.ipc_source cimport check_cuda_ipc_peer
from pyx.engine.window.overlap cimport overlap_unmask
from pyx.includes.api cimport (
    SKIFF_MAX_DIMS, SKIFF_MAX_DTYPE, SKIFF_MAX_NAME, SKIFF_MAX_TEXT, SKIFF_OPENCL,
)
from pyx.includes.atomic cimport atomic_add
from pyx.includes.linux cimport strndup
from pyx.includes.transport_api cimport skiff_reach
from pyx.memory.memory_ops cimport IpcKey


cdef inline const char* rkey_of(const Announcement* announcement) noexcept nogil:
    return dtype_of(announcement) + announcement.dtype_size


cdef bint is_well_formed(const Frame* frame, const Announcement* announcement) noexcept nogil:
    return (frame.ext >= sizeof(Announcement) and announcement.ndim <= SKIFF_MAX_DIMS
            and 0 < announcement.name_size <= SKIFF_MAX_NAME
            and 0 < announcement.dtype_size <= SKIFF_MAX_DTYPE
            and announcement.device >> 16 <= SKIFF_OPENCL
            and rkey_of(announcement) - <const char*>announcement <= frame.ext
            and dtype_of(announcement)[-1] == 0 and rkey_of(announcement)[-1] == 0
            and frame.offset <= <uint64_t>INT64_MAX
            and frame.length <= <uint64_t>INT64_MAX - frame.offset
            and shape_fits(shape_of(announcement), announcement.ndim, announcement.itemsize,
                           frame.length)
            and strides_are_dense(shape_of(announcement), strides_of(announcement),
                                  announcement.ndim, announcement.itemsize, frame.length))


cdef int unpack_rkey(Endpoint* ep, RemoteWindow* remote, size_t rkey_length) noexcept nogil:
    cdef skiff_reach reach
    memset(&reach, 0, sizeof(reach))
    cdef int result = ep.link.transport.attach(ep.link.handle, rkey_of(remote.announcement),
                                               rkey_length, remote.info.length, remote.info.access,
                                               &reach)
    remote.mapped, remote.native = <char*>reach.mapped, reach.native
    remote.native_refused = ep.link.transport.put == NULL and ep.link.transport.start == NULL
    remote.reason = strdup(reach.reason) if reach.reason[0] else NULL
    return result


cdef int handle_announce(Endpoint* ep, char** ext) noexcept nogil:
    check_locked(ep)
    cdef const Frame* frame = &ep.rx_frame.header
    cdef Announcement* announcement = <Announcement*>ext[0]
    if (not is_well_formed(frame, announcement)
            or window_table_overlap(&ep.windows.remote, frame.offset, frame.length) != NULL):
        return protocol_error("a malformed window")
    if ep.windows.remote.count >= 2 * MAX_WINDOWS:
        return protocol_error("too many windows")
    cdef RemoteWindow* remote = <RemoteWindow*>calloc(1, sizeof(RemoteWindow))
    if remote == NULL:
        return fail_memory()
    atomic_add(&live().remote_windows, 1)
    remote.peer_bytes = sizeof(RemoteWindow) + frame.ext + SKIFF_MAX_TEXT
    peer_bytes_add(ep, remote.peer_bytes)
    ext[0] = NULL
    ep.windows.remote_ids += 1
    ep.windows.remotes_changing = frame.op == MORE_FOLLOW
    endpoint_changed(ep)
    remote.id, remote.announcement = ep.windows.remote_ids, announcement
    remote.info = WindowInfo(frame.offset, frame.length, announcement.access,
                             type_from_dtype(dtype_of(announcement)), name_of(announcement),
                             announcement.device)
    remote.has_stream = frame.flags & ANNOUNCE_STREAM
    remote.needs_lock = frame.flags & ANNOUNCE_LOCKING != 0
    ep.windows.need_locks |= remote.needs_lock
    overlap_unmask(remote, frame.value)
    cdef int result = 0
    cdef size_t rkey_length = <char*>announcement + frame.ext - rkey_of(announcement)
    if frame.flags & ANNOUNCE_NO_RKEY:
        remote.reason = strndup(rkey_of(announcement), min(rkey_length, <size_t>SKIFF_MAX_TEXT - 1))
    elif frame.flags & ANNOUNCE_IPC:
        remote.ipc_key = <const IpcKey*>rkey_of(announcement)
        if rkey_length != sizeof(IpcWindow) or not ep.link.immediate:
            result = protocol_error("a malformed window")
        elif check_cuda_ipc_peer(ep) < 0:  # fused writes would send it our IPC handles
            remote.ipc_key, remote.reason = NULL, strdup(last_error())
        else:
            memcpy(&remote.stream, remote.ipc_key + 1, sizeof(remote.stream))
    elif ep.link.transport.attach != NULL:
        result = unpack_rkey(ep, remote, rkey_length)
    ep.windows.remote.is_remote = True
    result = result or window_table_add(&ep.windows.remote, &remote.info)
    if result < 0:
        remote_free(ep, remote)
    return result


cdef int handle_deregister(Endpoint* ep) noexcept nogil:
    """New transfers fail from now on. The release queues behind those already issued."""
    check_locked(ep)
    cdef RemoteWindow* remote = <RemoteWindow*>window_table_at(&ep.windows.remote,
                                                               ep.rx_frame.header.offset)
    if remote == NULL:
        return protocol_error("the deregistration of no window")
    cdef Op* release = op_enqueue_charged(ep, FRAME_RELEASE)
    if release == NULL:
        return -ENOMEM
    window_table_remove(&ep.windows.remote, &remote.info)
    release.offset, release.target = remote.info.offset, remote
    ep.windows.remotes_closed += 1
    ep.windows.remotes_changing = ep.rx_frame.header.op == MORE_FOLLOW
    endpoint_changed(ep)
    return 0


cdef int handle_locking(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef RemoteWindow* window = <RemoteWindow*>window_table_at(&ep.windows.remote,
                                                               ep.rx_frame.header.offset)
    if window != NULL:
        window.needs_lock = ep.rx_frame.header.op
        ep.windows.need_locks |= window.needs_lock
    return 0 if op_enqueue_urgent(ep, FRAME_LOCKING_SEEN) != NULL else -ENOMEM


cdef int remote_find(Endpoint* ep, uint64_t id, uint64_t offset, RemoteWindow** out) noexcept nogil:
    check_locked(ep)
    out[0] = <RemoteWindow*>window_table_below(&ep.windows.remote, offset)
    if id == 0 or (out[0] != NULL and out[0].id == id):
        return 0
    out[0] = <RemoteWindow*>window_table_with_id(&ep.windows.remote, id)
    return 0 if out[0] != NULL else fail(ESTALE, "the peer has closed this window")


cdef void remote_refuse_native(RemoteWindow* remote) noexcept nogil:
    if remote.reason != NULL:
        fail(EPERM, "%s; %s", remote.reason, last_error())
    free(remote.reason)
    remote.reason = strndup(last_error(), SKIFF_MAX_TEXT - 1)
    remote.native_refused = True


cdef void remotes_clear(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef size_t at
    for at in range(ep.windows.remote.count):
        remote_free(ep, <RemoteWindow*>window_table_nth(&ep.windows.remote, at))
    window_table_clear(&ep.windows.remote)
