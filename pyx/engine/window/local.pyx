"""Our own windows on an endpoint, from their announcement to the peer's release."""
from libc.errno cimport EPERM
from libc.stdint cimport uint64_t, uint8_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strdup, strlen

from pyx.base.errors cimport fail, last_error
from pyx.base.log cimport LOG_DEBUG, log_write
from pyx.base.system cimport live
from pyx.engine.core.endpoint cimport endpoint_changed, protocol_error
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.references cimport window_drop, window_hold
from pyx.engine.core.tags cimport notification_add
from pyx.engine.core.types cimport Op
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.window_table cimport (
    window_table_at, window_table_clear, window_table_nth, window_table_remove,
    window_table_replace,
)
from pyx.engine.core.wire cimport (
    ANNOUNCE_IPC, ANNOUNCE_LOCKING, ANNOUNCE_NO_RKEY, ANNOUNCE_STREAM, FRAME_ANNOUNCE,
    MAX_ANNOUNCEMENT, MORE_FOLLOW, Announcement, Frame, IpcWindow,
)
from pyx.engine.link.tx cimport tx_frame
from pyx.engine.pipeline.ipc_source cimport check_cuda_ipc_peer
from pyx.engine.window.overlap cimport overlap_masked_address
from pyx.includes.api cimport SKIFF_CUDA, SKIFF_HOST, SKIFF_NO_STREAM
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer, atomic_set_pointer
from pyx.includes.transport_api cimport SKIFF_LINK_GPU_DIRECT, SKIFF_MAX_KEY
from pyx.memory.devices cimport enable_gpu_direct


cdef void window_attach(Endpoint* ep, Window* window) noexcept nogil:
    check_locked(ep)
    window_hold(window)
    ep.windows.listener_count += window.listener != NULL
    cdef Op* announcement = op_enqueue(ep, FRAME_ANNOUNCE) if not ep.error else NULL
    if announcement != NULL:
        announcement.window = window_hold(window)


cdef int register_region(Endpoint* ep, const Window* window, char* rkey) noexcept nogil:
    if window.region.length == 0:
        return fail(EPERM, "the window is empty")
    cdef int result = enable_gpu_direct(&window.start) if window.region.kind else 0
    if result == 0:
        result = ep.link.transport.expose(ep.link.handle, &window.region, rkey)
    if result == -EPERM or (result < 0 and window.region.kind):
        return fail(EPERM, "%s is not used; the window's owner reports: %s",
                    ep.link.transport.native_name, last_error())
    return result


cdef int pack_rkey(Endpoint* ep, const Window* window, char* rkey, uint8_t* flags) noexcept nogil:
    """Returns its length. EPERM means that there is none, so frames must carry the data."""
    cdef unsigned kind = window.region.kind
    if atomic_get(&window.revoked):  # the peer may have lost its hold already
        return fail(EPERM, "the window is closed")
    if kind == SKIFF_HOST or (kind == SKIFF_CUDA and ep.link.gpu_direct):
        return register_region(ep, window, rkey) if ep.link.transport.expose != NULL else 0
    if kind != SKIFF_CUDA:
        return fail(EPERM, "only its owner can reach OpenCL memory")
    if ep.link.transport.traits & SKIFF_LINK_GPU_DIRECT:
        return fail(EPERM, "%s is not used, because the owner's gpu_direct setting is off",
                    ep.link.transport.native_name)
    if not ep.link.immediate:
        return fail(EPERM, "cuda-ipc is not used, because it needs the shm transport")
    if check_cuda_ipc_peer(ep) < 0:
        return -EPERM
    if not window.shared:
        return fail(EPERM, "cuda-ipc is not used, because %s", window.no_ipc_reason
                    if window.no_ipc_reason != NULL else <char*>"the window is empty")
    cdef IpcWindow shared
    shared.ipc_key, shared.stream = window.ipc_key, <uint64_t>window.stream
    memcpy(rkey, &shared, sizeof(shared))
    flags[0] = ANNOUNCE_IPC
    return sizeof(shared)


cdef int window_announce(Endpoint* ep, const Window* window, bint more_follow) noexcept nogil:
    check_locked(ep)
    cdef char ext[MAX_ANNOUNCEMENT]
    cdef char* rkey = ext + window.announcement_size
    cdef Frame frame = Frame(FRAME_ANNOUNCE, 0, MORE_FOLLOW if more_follow else 0, 0, 0,
                             window.info.offset, window.info.length, overlap_masked_address(window))
    memcpy(ext, window.announcement, window.announcement_size)
    cdef int rkey_length = pack_rkey(ep, window, rkey, &frame.flags)
    ep.windows.exposed |= rkey_length >= 0 and (ep.link.transport.expose != NULL
                                                or frame.flags != 0)
    if rkey_length == -EPERM:
        snprintf(rkey, SKIFF_MAX_KEY, "%s", last_error())
        frame.flags, rkey_length = ANNOUNCE_NO_RKEY, strlen(rkey)
    if rkey_length < 0:
        return rkey_length
    log_write(ep.settings, LOG_DEBUG, "%s is told of the window '%s', of %lu bytes",
              ep.conn.peer_address, window.info.name, window.info.length)
    frame.flags |= ANNOUNCE_STREAM if window.stream != SKIFF_NO_STREAM else 0
    frame.flags |= ANNOUNCE_LOCKING if atomic_get_pointer(&window.guards) != NULL else 0
    frame.ext = window.announcement_size + rkey_length
    return tx_frame(ep, &frame, ext, NULL, 0)


cdef void windows_note_exposed(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    ep.windows.exposed = True


cdef int handle_release(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef Window* window = <Window*>window_table_at(&ep.windows.local, ep.rx_frame.header.offset)
    if window == NULL or not atomic_get(&window.deregistered):
        return protocol_error("the release of a window that is open")
    if ep.link.transport.conceal != NULL:
        ep.link.transport.conceal(ep.link.handle, &window.region)
    window_table_remove(&ep.windows.local, &window.info)
    ep.windows.listener_count -= window.listener != NULL
    window_drop(window)
    endpoint_changed(ep)
    return 0


cdef void windows_clear(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef size_t at
    for at in range(ep.windows.local.count):
        window_drop(<Window*>window_table_nth(&ep.windows.local, at))
    window_table_clear(&ep.windows.local)
    ep.windows.listener_count = 0


cdef Window* window_replace(Endpoint* ep, Window* window) noexcept nogil:
    check_locked(ep)
    cdef Window* tombstone = <Window*>calloc(1, sizeof(Window))
    cdef char* name = strdup(window.info.name) if tombstone != NULL else NULL
    if name == NULL:
        free(tombstone)
        return NULL
    tombstone.info, tombstone.stream = window.info, SKIFF_NO_STREAM
    tombstone.info.name, tombstone.announcement = name, <Announcement*>name
    tombstone.references = tombstone.holds = tombstone.releases.pending = 1
    tombstone.deregistered = tombstone.revoked = tombstone.notifications.closed = True
    atomic_add(&live().windows, 1)
    window_table_replace(&ep.windows.local, &tombstone.info)
    ep.windows.listener_count -= window.listener != NULL
    endpoint_changed(ep)
    window_drop(window)
    return tombstone


cdef void window_notify(Endpoint* ep, Window* window, Tag* tag) noexcept nogil:
    check_locked(ep)
    notification_add(&window.notifications, tag)
    if window.listener == NULL:
        endpoint_changed(ep)
    else:
        atomic_set_pointer(&window.listener.last_notifier, ep)
        waitq_wake(&window.listener.waitq)
