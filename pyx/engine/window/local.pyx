"""Our own windows as peers see them: held, granted, announced and released."""
from libc.errno cimport ENOMEM, EPERM
from libc.stdint cimport int64_t, uint8_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strdup, strlen

from pyx.base.errors cimport fail, last_error
from pyx.base.log cimport LOG_DEBUG, log_say
from pyx.base.system cimport live
from pyx.engine.core.endpoint cimport endpoint_changed, protocol_error
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.references cimport window_drop, window_hold
from pyx.engine.core.types cimport Op
from pyx.engine.core.waitqueue cimport bell_ring
from pyx.engine.core.window_table cimport (
    catalog_add, catalog_at, catalog_clear, catalog_nth, catalog_remove, catalog_replace,
)
from pyx.engine.core.wire cimport (
    ANNOUNCE_LOCKING, ANNOUNCE_NO_KEY, ANNOUNCE_SHARED, ANNOUNCE_STREAM, FRAME_ANNOUNCE,
    MAX_ANNOUNCEMENT, Announcement, Frame,
)
from pyx.engine.link.tx cimport outflow_frame
from pyx.engine.pipeline.ipc_source cimport check_cuda_ipc_peer
from pyx.engine.window.overlap cimport overlap_masked_address
from pyx.includes.api cimport SKIFF_CUDA, SKIFF_HOST, SKIFF_NO_STREAM
from pyx.includes.atomic cimport (
    atomic_add, atomic_get, atomic_get_pointer, atomic_replace, atomic_set_pointer,
)
from pyx.includes.transport_api cimport SKIFF_LINK_GPU_DIRECT, SKIFF_MAX_KEY
from pyx.memory.devices cimport device_memory_expose


cdef void windows_clear(Endpoint* ep) noexcept nogil:
    cdef size_t at
    for at in range(ep.windows.local.count):
        window_drop(<Window*>catalog_nth(&ep.windows.local, at))
    catalog_clear(&ep.windows.local)
    ep.windows.listener_count = 0


cdef int window_add(Endpoint* ep, Window* window) noexcept nogil:
    """Queues its announcement."""
    cdef Op* announcement
    if catalog_add(&ep.windows.local, &window.extent) < 0:
        return -ENOMEM
    window_hold(window)
    ep.windows.listener_count += window.listener != NULL
    announcement = op_enqueue(ep, FRAME_ANNOUNCE)
    if announcement != NULL:
        announcement.window = window_hold(window)
    return 0


cdef int expose(Endpoint* ep, const Window* window, char* key) noexcept nogil:
    if window.region.length == 0:
        return fail(EPERM, "the window is empty")
    cdef int result = device_memory_expose(&window.start) if window.region.kind else 0
    if result == 0:
        result = ep.link.transport.expose(ep.link.handle, &window.region, key)
    if result == -EPERM or (result < 0 and window.region.kind):
        return fail(EPERM, "%s: at the owner, %s", ep.link.transport.native_name, last_error())
    return result


cdef int make_key(Endpoint* ep, const Window* window, char* key, uint8_t* flags) noexcept nogil:
    """Returns its length. EPERM says why frames must carry the window's data."""
    cdef unsigned kind = window.region.kind
    if atomic_get(&window.revoked):  # the peer may have lost its hold already
        return fail(EPERM, "the window is closed")
    if kind == SKIFF_HOST or (kind == SKIFF_CUDA and ep.link.gpu_direct):
        return expose(ep, window, key) if ep.link.transport.expose != NULL else 0
    if kind != SKIFF_CUDA:
        return fail(EPERM, "only its owner can reach OpenCL memory")
    if ep.link.transport.traits & SKIFF_LINK_GPU_DIRECT:
        return fail(EPERM, "%s: the owner's gpu_direct setting is off",
                    ep.link.transport.native_name)
    if not ep.link.instant:
        return fail(EPERM, "cuda-ipc: it needs the shm transport")
    if check_cuda_ipc_peer(ep) < 0:
        return -EPERM
    if not window.shared:
        return fail(EPERM, "cuda-ipc: %s", window.why_unshared if window.why_unshared != NULL
                    else <char*>"the window is empty")
    memcpy(key, &window.share, sizeof(window.share))
    flags[0] = ANNOUNCE_SHARED
    return sizeof(window.share)


cdef int window_announce(Endpoint* ep, const Window* window) noexcept nogil:
    cdef char extra[MAX_ANNOUNCEMENT]
    cdef char* key = extra + window.announcement_size
    cdef Frame frame = Frame(FRAME_ANNOUNCE, 0, 0, 0, 0, window.extent.offset,
                             window.extent.length, overlap_masked_address(window))
    memcpy(extra, window.announcement, window.announcement_size)
    cdef int key_length = make_key(ep, window, key, &frame.flags)
    ep.windows.exposed |= key_length >= 0 and (ep.link.transport.expose != NULL or frame.flags != 0)
    if key_length == -EPERM:
        snprintf(key, SKIFF_MAX_KEY, "%s", last_error())
        frame.flags, key_length = ANNOUNCE_NO_KEY, strlen(key)
    if key_length < 0:
        return key_length
    log_say(ep.settings, LOG_DEBUG, "%s is told of the window '%s', of %lu bytes",
            ep.conn.peer_address, window.extent.name, window.extent.length)
    frame.flags |= ANNOUNCE_STREAM if window.stream != SKIFF_NO_STREAM else 0
    frame.flags |= ANNOUNCE_LOCKING if atomic_get_pointer(&window.guards) != NULL else 0
    frame.extra = window.announcement_size + key_length
    return outflow_frame(ep, &frame, extra, NULL, 0)


cdef void window_notify(Endpoint* ep, Window* window) noexcept nogil:
    atomic_add(&window.notifications, 1)
    if window.listener == NULL:
        endpoint_changed(ep)
    else:
        atomic_set_pointer(&window.listener.last_notifier, ep)
        bell_ring(&window.listener.bell)


cdef bint notification_try(Window* window) noexcept nogil:
    cdef int64_t count = atomic_get(&window.notifications)
    while count > 0 and not atomic_replace(&window.notifications, count, count - 1):
        count = atomic_get(&window.notifications)
    return count > 0


cdef int take_notify(Endpoint* ep) noexcept nogil:
    cdef Window* window = <Window*>catalog_at(&ep.windows.local, ep.arrival.frame.offset)
    if window == NULL:
        return protocol_error("a notification for no window")
    window_notify(ep, window)
    return 0


cdef int take_release(Endpoint* ep) noexcept nogil:
    cdef Window* window = <Window*>catalog_at(&ep.windows.local, ep.arrival.frame.offset)
    if window == NULL or not atomic_get(&window.withdrawn):
        return protocol_error("the release of a window that is open")
    if ep.link.transport.conceal != NULL:
        ep.link.transport.conceal(ep.link.handle, &window.region)
    catalog_remove(&ep.windows.local, &window.extent)
    ep.windows.listener_count -= window.listener != NULL
    window_drop(window)
    endpoint_changed(ep)
    return 0


cdef Window* tombstone_for(const Window* window) noexcept nogil:
    """A window without memory, which refuses the peer's requests and takes its release."""
    cdef Window* tombstone = <Window*>calloc(1, sizeof(Window))
    cdef char* name = strdup(window.extent.name) if tombstone != NULL else NULL
    if name == NULL:
        free(tombstone)
        return NULL
    tombstone.extent, tombstone.stream = window.extent, SKIFF_NO_STREAM
    tombstone.extent.name, tombstone.announcement = name, <Announcement*>name
    tombstone.references = tombstone.holds = tombstone.holdings.unreleased = 1
    tombstone.withdrawn = tombstone.revoked = True
    atomic_add(&live().windows, 1)
    return tombstone


cdef void window_replace(Endpoint* ep, Window* window, Window* tombstone) noexcept nogil:
    catalog_replace(&ep.windows.local, &tombstone.extent)
    ep.windows.listener_count -= window.listener != NULL
    endpoint_changed(ep)
    window_drop(window)


cdef void windows_note_exposed(Endpoint* ep) noexcept nogil:
    """The link may read a window's pages after its send has returned."""
    ep.windows.exposed = True
