"""Registers a caller's memory as a window of an endpoint or a listener, and announces it."""
from libc.errno cimport EBADF, EINVAL, ENOMEM
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, strdup, strlen

from pyx.base.errors cimport fail, fail_memory, last_error, struct_import
from pyx.base.fork cimport current_generation
from pyx.base.system cimport live
from pyx.engine.api.remote_alloc cimport is_remote_alloc
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport (
    check_listener_locked, endpoint_enter, endpoint_lock, endpoint_unlock, listener_lock,
    listener_unlock,
)
from pyx.engine.core.references cimport (
    listener_check, window_drop, window_hold, window_set_endpoint, window_set_listener,
    window_unreference,
)
from pyx.engine.core.types cimport Listener, WindowInfo
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.validate cimport shape_fits, strides_are_dense, type_from_dtype
from pyx.engine.core.window_table cimport window_table_add
from pyx.engine.core.wire cimport Announcement
from pyx.engine.progress.progress cimport send_and_release
from pyx.engine.window.local cimport window_attach
from pyx.engine.window.overlap cimport overlap_process
from pyx.engine.window.placement cimport windows_place
from pyx.engine.window.remote cimport name_of, shape_of, strides_of
from pyx.includes.api cimport (
    SKIFF_CUDA, SKIFF_FILE_BACKED, SKIFF_FIXED_OFFSET, SKIFF_MAX_DIMS, SKIFF_MAX_DTYPE,
    SKIFF_MAX_NAME, SKIFF_NO_STREAM, SKIFF_READABLE, SKIFF_WRITABLE, skiff_endpoint, skiff_listener,
    skiff_window, skiff_window_spec,
)
from pyx.includes.atomic cimport atomic_add
from pyx.includes.users cimport REGION_IS_REMOTE_ALLOC
from pyx.memory.devices cimport ipc_export, place_read
from pyx.memory.host cimport allocation_hold
from pyx.memory.memory_ops cimport Address, Device

cdef const size_t CUDA_STREAM_PER_THREAD = 2
cdef const uint64_t MAX_WINDOW = 0x100000000000000


cdef int check_spec(skiff_window_spec* spec) noexcept nogil:
    if spec.name == NULL:
        spec.name = ""
    if spec.dtype == NULL or spec.dtype[0] == 0:
        spec.dtype, spec.itemsize, spec.ndim, spec.shape = "", 1, 1, &spec.length
        spec.strides = NULL
    if (spec.flags & ~(SKIFF_FIXED_OFFSET | SKIFF_FILE_BACKED)
            or spec.access & ~(SKIFF_READABLE | SKIFF_WRITABLE)):
        return fail(EINVAL, "the window has an unknown flag or access bit")
    if ((spec.memory == NULL and spec.length > 0 and spec.place == NULL)
            or spec.length > MAX_WINDOW):
        return fail(EINVAL, "the window's memory is NULL, or its length is impossible")
    if strlen(spec.name) >= SKIFF_MAX_NAME or strlen(spec.dtype) >= SKIFF_MAX_DTYPE:
        return fail(EINVAL, "a window's name may have %d bytes, and its dtype's description %d",
                    SKIFF_MAX_NAME - 1, SKIFF_MAX_DTYPE - 1)
    if spec.ndim > SKIFF_MAX_DIMS or (spec.ndim > 0 and spec.shape == NULL):
        return fail(EINVAL, "a window with a dtype needs a shape of %d dimensions at most",
                    SKIFF_MAX_DIMS)
    if not shape_fits(spec.shape, spec.ndim, spec.itemsize, spec.length):
        return fail(EINVAL, "the window's shape and itemsize do not make %lu bytes", spec.length)
    if spec.strides != NULL and not strides_are_dense(spec.shape, spec.strides, spec.ndim,
                                                      spec.itemsize, spec.length):
        return fail(EINVAL, "the elements of window '%s' have gaps between them, overlap, or run "
                    "backwards; register a contiguous copy", spec.name)
    return 0


cdef int build_announcement(Window* window, const skiff_window_spec* spec) noexcept nogil:
    cdef const Device* device = window.start.device
    cdef Announcement header = Announcement(
        spec.access, spec.itemsize, spec.ndim, strlen(spec.name) + 1, strlen(spec.dtype) + 1,
        device.ops.code << 16 | device.ordinal if device != NULL else 0, overlap_process())
    cdef size_t shape_size = spec.ndim * sizeof(uint64_t)
    cdef uint64_t stride = spec.itemsize
    cdef int axis
    window.announcement_size = (sizeof(header) + 2 * shape_size + header.name_size
                                + header.dtype_size)
    window.announcement = <Announcement*>malloc(window.announcement_size)
    if window.announcement == NULL:
        return fail_memory()
    window.announcement[0] = header
    cdef uint64_t* shape = <uint64_t*>shape_of(window.announcement)
    cdef int64_t* strides = <int64_t*>strides_of(window.announcement)
    cdef char* name = <char*>name_of(window.announcement)
    for axis in reversed(range(<int>spec.ndim)):
        shape[axis] = spec.shape[axis]
        strides[axis] = spec.strides[axis] if spec.strides != NULL else <int64_t>stride
        stride *= shape[axis]
    memcpy(name, spec.name, header.name_size)
    memcpy(name + header.name_size, spec.dtype, header.dtype_size)
    window.info = WindowInfo(spec.offset, spec.length, spec.access, type_from_dtype(spec.dtype),
                             name, header.device)
    return 0


cdef int locate_memory(Window* window, const skiff_window_spec* spec) noexcept nogil:
    """Finds the device and the stream, if the memory is on a device."""
    window.start, window.stream = Address(NULL, NULL, <char*>spec.memory), SKIFF_NO_STREAM
    if spec.place == NULL:
        return 0
    if spec.flags & SKIFF_FILE_BACKED:
        return fail(EINVAL, "a window on a device has no file")
    cdef int result = place_read(spec.place, spec.memory, 0, spec.length, &window.start,
                                 &window.stream)
    # Our threads cannot use the caller's per-thread stream. The legacy stream waits for it.
    if spec.place.kind == SKIFF_CUDA and <size_t>window.stream == CUDA_STREAM_PER_THREAD:
        window.stream = NULL
    return result


cdef void prepare_sharing(Window* window, const skiff_window_spec* spec) noexcept nogil:
    """Finds the file or the IPC handle with which a peer on this host can map the memory."""
    window.region.memory, window.region.length = <void*>spec.memory, spec.length
    window.region.access, window.region.file = spec.access, -1
    window.region.kind = window.info.device >> 16
    if window.start.device != NULL:
        window.shared = (spec.length > 0
                         and ipc_export(&window.start, 0, spec.length, &window.ipc_key) == 0)
        window.no_ipc_reason = strdup(last_error()) if spec.length and not window.shared else NULL
    elif spec.flags & SKIFF_FILE_BACKED:
        window.region.file, window.region.file_offset = spec.file, spec.file_offset
    else:
        window.allocation = allocation_hold(spec.memory, spec.length)
    if window.allocation != NULL:
        window.region.file = window.allocation.file
        window.region.file_offset = <char*>spec.memory - window.allocation.memory
        window.region.access |= REGION_IS_REMOTE_ALLOC if is_remote_alloc(spec) else 0


cdef int window_new(const skiff_window_spec* given, Window** out) noexcept nogil:
    """The window starts with one hold, which finish_register drops."""
    cdef skiff_window_spec spec
    if struct_import(&spec, sizeof(spec), given) < 0 or check_spec(&spec) < 0:
        return -EINVAL
    cdef Window* window = <Window*>calloc(1, sizeof(Window))
    if window == NULL:
        return fail_memory()
    cdef int result = locate_memory(window, &spec) or build_announcement(window, &spec)
    if result < 0:
        free(window)
        return result
    window.generation, window.is_fixed = current_generation(), spec.flags & SKIFF_FIXED_OFFSET
    window.references, window.holds, window.releases.pending = 2, 1, 1
    window.release, window.context = spec.release, spec.context
    prepare_sharing(window, &spec)
    atomic_add(&live().windows, 1)
    out[0] = window
    return 0


cdef int finish_register(Window** windows, size_t count, int result) noexcept nogil:
    """After a failure it frees the windows, and does not call the caller's release function."""
    cdef size_t at
    for at in range(count):
        if result < 0:
            windows[at].release = NULL
        window_drop(windows[at])
        if result < 0:
            window_unreference(windows[at])
            windows[at] = NULL
    return result


cdef int windows_new(const skiff_window_spec* specs, size_t count, Window** windows) noexcept nogil:
    cdef size_t at
    cdef int result
    if windows == NULL or specs == NULL:
        return fail(EINVAL, "registering needs a description of each window, and a place for it")
    for at in range(count):
        result = window_new(<const skiff_window_spec*>(<const char*>specs + at * specs.size),
                            &windows[at])
        if result < 0:
            return finish_register(windows, at, result)
    return 0


cdef int add_to_endpoint(Endpoint* ep, Window** windows, size_t count) noexcept nogil:
    cdef size_t at
    for at in range(count):
        window_set_endpoint(windows[at], ep)
    cdef int result = endpoint_error(ep) or windows_place(&ep.windows.local, windows, count)
    if result == 0:
        for at in range(count):
            window_attach(ep, windows[at])
        send_and_release(ep)
    return result


cdef public int skiff_register_all(skiff_endpoint* endpoint, const skiff_window_spec* specs,
                                   size_t count, skiff_window** handles) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef Window** windows = <Window**>handles
    cdef int result = windows_new(specs, count, windows)
    if result < 0:
        return result
    result = endpoint_enter(ep)
    if result == 0:
        result = add_to_endpoint(ep, windows, count)
        endpoint_unlock(ep)
    return finish_register(windows, count, result)


cdef public int skiff_register(skiff_endpoint* endpoint, const skiff_window_spec* spec,
                               skiff_window** handle) noexcept nogil:
    return skiff_register_all(endpoint, spec, 1, handle)


cdef void window_add_or_fail(Endpoint* ep, Window* window) noexcept nogil:
    """Queues the announcement of a listener's window, and ends the endpoint if it cannot."""
    if ep.error:
        return
    if window_table_add(&ep.windows.local, &window.info) < 0:
        endpoint_fail(ep, ENOMEM)
    else:
        window_attach(ep, window)


cdef int add_to_listener(Listener* listener, Window** windows, size_t count) noexcept nogil:
    """Adds the windows to the listener, and announces them to every peer."""
    check_listener_locked(listener)
    cdef size_t at
    for at in range(count):
        window_set_listener(windows[at], listener)
    if listener.closed:
        return fail(EBADF, "the listener is closed")
    cdef int result = windows_place(&listener.windows, windows, count)
    if result < 0:
        return result
    for at in range(count):
        window_hold(windows[at])
    cdef Endpoint* ep = listener.first
    while ep != NULL:
        endpoint_lock(ep)
        for at in range(count):
            window_add_or_fail(ep, windows[at])
        if not ep.error:
            send_and_release(ep)
        endpoint_unlock(ep)
        ep = ep.conn.next
    return 0


cdef public int skiff_listener_register_all(skiff_listener* owner, const skiff_window_spec* specs,
                                            size_t count, skiff_window** handles) noexcept nogil:
    cdef Listener* listener = <Listener*>owner
    cdef Window** windows = <Window**>handles
    cdef int result = listener_check(listener) or windows_new(specs, count, windows)
    if result < 0:
        return result
    listener_lock(listener)
    result = add_to_listener(listener, windows, count)
    listener_unlock(listener)
    return finish_register(windows, count, result)


cdef public int skiff_listener_register(skiff_listener* owner, const skiff_window_spec* spec,
                                        skiff_window** handle) noexcept nogil:
    return skiff_listener_register_all(owner, spec, 1, handle)


cdef public uint64_t skiff_window_offset(const skiff_window* window) noexcept nogil:
    return (<const Window*>window).info.offset
