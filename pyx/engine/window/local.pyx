"""Our own windows as peers see them: held, granted, announced and released."""
from libc.errno cimport EBADF, EINVAL, ENOMEM, EPERM
from libc.stdint cimport uint8_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free
from libc.string cimport memcpy, strlen

from pyx.base.errors cimport fail, last_error
from pyx.base.fork cimport check_generation
from pyx.base.log cimport LOG_DEBUG, log_say
from pyx.base.system cimport live
from pyx.engine.connection.listener cimport listener_drop
from pyx.engine.core.endpoint cimport endpoint_drop, protocol_error
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.types cimport INLINE_BUDGET, Holdings, Op
from pyx.engine.core.waitqueue cimport bell_ring
from pyx.engine.core.window_table cimport (
    catalog_add, catalog_at, catalog_clear, catalog_nth, catalog_remove,
)
from pyx.engine.core.wire cimport (
    ANNOUNCE_LOCKING, ANNOUNCE_NO_KEY, ANNOUNCE_SHARED, ANNOUNCE_STREAM, FRAME_ANNOUNCE,
    MAX_ANNOUNCEMENT, Frame,
)
from pyx.engine.link.tx cimport outflow_frame
from pyx.engine.progress.progress cimport settle, transmit
from pyx.engine.window.overlap cimport overlap_masked_address
from pyx.includes.api cimport SKIFF_CUDA, SKIFF_HOST, SKIFF_NO_STREAM
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer, atomic_set_pointer
from pyx.includes.threads cimport futex_wake
from pyx.memory.devices cimport device_memory_expose
from pyx.memory.host cimport allocation_drop
from transports.contract cimport SKIFF_LINK_GPU_DIRECT, SKIFF_MAX_KEY, skiff_region


cdef Window* window_hold(Window* window) noexcept nogil:
    atomic_add(&window.holds, 1)
    return window


cdef void count_release(Holdings* holdings) noexcept nogil:
    if atomic_add(&holdings.unreleased, -1) == 0:
        futex_wake(&holdings.unreleased)


cdef void window_drop(Window* window) noexcept nogil:
    if atomic_add(&window.holds, -1) > 0:
        return
    if window.allocation != NULL:
        allocation_drop(window.allocation)
    if window.release != NULL:
        window.release(window.context)
    atomic_add(&live().windows, -1)
    count_release(&window.holdings)
    if window.endpoint != NULL:
        count_release(&window.endpoint.holdings)
    if window.listener != NULL:
        count_release(&window.listener.holdings)
    window_unreference(window)


cdef void window_unreference(Window* window) noexcept nogil:
    if atomic_add(&window.references, -1) > 0:
        return
    if window.endpoint != NULL:
        endpoint_drop(window.endpoint)
    if window.listener != NULL:
        listener_drop(window.listener)
    free(window.announcement)
    free(window.why_unshared)
    free(window)


cdef void windows_clear(Endpoint* ep) noexcept nogil:
    cdef size_t at
    for at in range(ep.windows.count):
        window_drop(<Window*>catalog_nth(&ep.windows, at))
    catalog_clear(&ep.windows)
    ep.listener_windows = 0


cdef int window_check(const Window* window) noexcept nogil:
    if window == NULL:
        return fail(EINVAL, "the window is NULL")
    return -EBADF if check_generation(window.generation) < 0 else 0


cdef int window_grant(Endpoint* ep, Window* window) noexcept nogil:
    cdef Op* announcement
    if catalog_add(&ep.windows, &window.extent) < 0:
        return -ENOMEM
    window_hold(window)
    ep.listener_windows += window.listener != NULL
    announcement = op_enqueue(ep, FRAME_ANNOUNCE)
    if announcement != NULL:
        announcement.window = window_hold(window)
        transmit(ep, INLINE_BUDGET)
        settle(ep)
    return 0


cdef int expose(Endpoint* ep, const Window* window, char* key) noexcept nogil:
    if window.region.length == 0:
        return fail(EPERM, "the window is empty")
    cdef int result = device_memory_expose(&window.start) if window.region.kind else 0
    if result == 0:
        result = ep.transport.expose(ep.link, &window.region, key)
    if result == -EPERM or (result < 0 and window.region.kind):
        return fail(EPERM, "%s: at the owner, %s", ep.transport.native_name, last_error())
    return result


cdef int check_cuda_ipc_peer(Endpoint* ep) noexcept nogil:
    """Only the link knows the peer's user. It refuses even an empty region to another one."""
    cdef skiff_region nothing = skiff_region(NULL, 0, 0, -1, 0, SKIFF_HOST)
    cdef char key[SKIFF_MAX_KEY]
    if ep.transport.shared_word == NULL or ep.transport.expose == NULL:
        return 0
    if ep.transport.expose(ep.link, &nothing, key) == -EPERM:
        return fail(EPERM, "cuda-ipc: the peer is another user, and a handle opens a whole "
                    "allocation for writing")
    if ep.transport.conceal != NULL:
        ep.transport.conceal(ep.link, &nothing)
    return 0


cdef int make_key(Endpoint* ep, const Window* window, char* key, uint8_t* flags) noexcept nogil:
    """Returns its length. EPERM says why frames must carry the window's data."""
    cdef unsigned kind = window.region.kind
    if atomic_get(&window.revoked):  # the peer may have lost its hold already
        return fail(EPERM, "the window is closed")
    if kind == SKIFF_HOST or (kind == SKIFF_CUDA and ep.gpu_direct):
        return expose(ep, window, key) if ep.transport.expose != NULL else 0
    if kind != SKIFF_CUDA:
        return fail(EPERM, "only its owner can reach OpenCL memory")
    if ep.transport.traits & SKIFF_LINK_GPU_DIRECT:
        return fail(EPERM, "%s: the owner's gpu_direct setting is off", ep.transport.native_name)
    if not ep.instant:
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
    ep.exposed |= key_length >= 0 and (ep.transport.expose != NULL or frame.flags != 0)
    if key_length == -EPERM:
        snprintf(key, SKIFF_MAX_KEY, "%s", last_error())
        frame.flags, key_length = ANNOUNCE_NO_KEY, strlen(key)
    if key_length < 0:
        return key_length
    log_say(ep.settings, LOG_DEBUG, "%s is told of the window '%s', of %lu bytes", ep.peer_address,
            window.extent.name, window.extent.length)
    frame.flags |= ANNOUNCE_STREAM if window.stream != SKIFF_NO_STREAM else 0
    frame.flags |= ANNOUNCE_LOCKING if atomic_get_pointer(&window.guards) != NULL else 0
    frame.extra = window.announcement_size + key_length
    return outflow_frame(ep, &frame, extra, NULL, 0)


cdef void window_notify(Endpoint* ep, Window* window) noexcept nogil:
    atomic_add(&window.notifications, 1)
    if window.listener == NULL:
        ep.changed = True
    else:
        atomic_set_pointer(&window.listener.last_notifier, ep)
        bell_ring(&window.listener.bell)


cdef int take_notify(Endpoint* ep) noexcept nogil:
    cdef Window* window = <Window*>catalog_at(&ep.windows, ep.arrival.frame.offset)
    if window == NULL:
        return protocol_error("a notification for no window")
    window_notify(ep, window)
    return 0


cdef int take_release(Endpoint* ep) noexcept nogil:
    cdef Window* window = <Window*>catalog_at(&ep.windows, ep.arrival.frame.offset)
    if window == NULL or not atomic_get(&window.withdrawn):
        return protocol_error("the release of a window that is open")
    if ep.transport.conceal != NULL:
        ep.transport.conceal(ep.link, &window.region)
    catalog_remove(&ep.windows, &window.extent)
    ep.listener_windows -= window.listener != NULL
    window_drop(window)
    ep.changed = True
    return 0
