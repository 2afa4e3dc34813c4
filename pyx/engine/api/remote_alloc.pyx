"""Allocates and frees windows on a listener at its peers' request, within memory_quota."""
from libc.errno cimport EDQUOT, EMFILE, ENOMEM, EPERM, ESTALE
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_memory
from pyx.base.settings.store cimport setting_number
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.api.deregister cimport window_deregister
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.locks cimport check_listener_locked, listener_lock, listener_unlock
from pyx.engine.core.references cimport listener_drop, listener_hold, window_unreference
from pyx.engine.core.types cimport Listener, Window
from pyx.engine.core.window_table cimport window_table_at, window_table_nth
from pyx.engine.core.wire cimport AllocRequest, Frame
from pyx.includes.api cimport (
    SKIFF_ALLOCATE, SKIFF_LISTENER_OFFSETS, SKIFF_MAX_DEVICE, SKIFF_MAX_DIMS, SKIFF_MAX_DTYPE,
    SKIFF_MAX_NAME, SKIFF_NO_STREAM, SKIFF_READABLE, SKIFF_WRITABLE, skiff_alloc,
    skiff_device_alloc, skiff_device_free, skiff_free, skiff_listener, skiff_listener_register,
    skiff_place, skiff_window,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve
from pyx.includes.limits cimport descriptor_limit
from pyx.includes.threads cimport futex_wait, futex_wake, now
from pyx.memory.devices cimport device_named
from pyx.memory.memory_ops cimport Device


cdef extern from * nogil:
    bint multiply_overflows "__builtin_mul_overflow"(uint64_t left, uint64_t right, int64_t* out)

cdef const int64_t MIN_CHARGE = 4096  # even an empty window takes a page and a descriptor
cdef const double FREE_TIMEOUT = 1.0  # how long an allocation waits for memory that is being freed

cdef struct RemoteAlloc:
    Listener* listener
    int64_t length
    int64_t reserved  # against the cgroup's memory limit
    bint awaited  # it is being freed, and counts in the listener's being_freed
    skiff_place place  # all zeros on the host
    void* memory


cdef int read_length(const AllocRequest* request, size_t size, int64_t* length) noexcept nogil:
    """Checks the request, and computes its length in bytes."""
    cdef unsigned axis
    if (size != sizeof(AllocRequest) or request.ndim > SKIFF_MAX_DIMS
            or request.device[SKIFF_MAX_DEVICE - 1] or request.name[SKIFF_MAX_NAME - 1]
            or request.dtype[SKIFF_MAX_DTYPE - 1]):
        return protocol_error("a malformed allocation")
    length[0] = request.itemsize if request.dtype[0] else 1
    for axis in range(request.ndim):
        if multiply_overflows(length[0], request.shape[axis], length) or length[0] >> 56:
            return fail(ENOMEM, "no machine has memory for that shape")
    return 0


cdef inline int64_t charge_for(const RemoteAlloc* alloc) noexcept nogil:
    return max(alloc.length, MIN_CHARGE)


cdef int reserve(RemoteAlloc* alloc) noexcept nogil:
    cdef int result = skiff_memory_reserve(alloc.memory, charge_for(alloc))
    alloc.reserved = charge_for(alloc) if result == 0 else 0
    return result


cdef void free_memory(RemoteAlloc* alloc) noexcept nogil:
    if alloc.place.kind:
        skiff_device_free(&alloc.place, alloc.memory)
    else:
        skiff_free(alloc.memory)
    skiff_memory_unreserve(alloc.reserved)
    alloc.memory, alloc.reserved = NULL, 0


cdef void alloc_free(void* context, int unused) noexcept nogil:
    """Frees the memory and returns its charge. It has the signature of a thread pool's job."""
    cdef RemoteAlloc* alloc = <RemoteAlloc*>context
    cdef Listener* listener = alloc.listener
    free_memory(alloc)
    atomic_add(&listener.remote_allocated, -charge_for(alloc))
    if alloc.awaited:
        atomic_add(&listener.freeing_bytes, -charge_for(alloc))
        atomic_add(&listener.being_freed, -1)
        futex_wake(&listener.being_freed)
    listener_drop(listener)
    free(alloc)


cdef void on_release(void* context) noexcept nogil:
    """Freeing device memory may wait for kernels, so the thread pool does it."""
    if not (<RemoteAlloc*>context).place.kind or thread_pool_run(alloc_free, context, 0) < 0:
        alloc_free(context, 0)


cdef bint is_remote_alloc(const skiff_window_spec* spec) noexcept nogil:
    return spec.release == on_release


cdef void begin_freeing(Window* window) noexcept nogil:
    """The memory is freed once every peer has released the window."""
    check_listener_locked(window.listener)
    (<RemoteAlloc*>window.context).awaited = True
    atomic_add(&window.listener.freeing_bytes, charge_for(<RemoteAlloc*>window.context))
    atomic_add(&window.listener.being_freed, 1)
    window_deregister(window)


cdef void await_freeing(Listener* listener) noexcept nogil:
    cdef double deadline = now() + FREE_TIMEOUT
    cdef int count = atomic_get(&listener.being_freed)
    while count > 0 and futex_wait(&listener.being_freed, count, deadline) == 0:
        count = atomic_get(&listener.being_freed)


cdef int try_allocate(const Endpoint* ep, RemoteAlloc* alloc, Device* device) noexcept nogil:
    cdef int64_t quota = <int64_t>setting_number(ep.settings, "memory_quota")
    # A release may be queued behind this request, so memory that is being freed does not count.
    # A frozen peer never releases, so at most one quota of it is left out.
    cdef int64_t freeing_bytes = min(atomic_get(&alloc.listener.freeing_bytes), quota)
    cdef int64_t total = atomic_get(&alloc.listener.remote_allocated) - freeing_bytes
    cdef skiff_place place = skiff_place(sizeof(skiff_place), 0, NULL, NULL)
    if quota and total > quota:
        return fail(EDQUOT, "cannot allocate %ld bytes: the peer's memory_quota is %ld, and %ld "
                    "are in use; free a window, or raise the quota there", alloc.length, quota,
                    total - charge_for(alloc))
    if device == NULL:
        return skiff_alloc(alloc.length, &alloc.memory) or reserve(alloc)
    cdef int result = ((reserve(alloc) if device.is_cpu else 0)
                       or skiff_device_alloc(device.name, alloc.length, &place, &alloc.memory))
    if result == 0:
        alloc.place = place
        alloc.place.stream = SKIFF_NO_STREAM
    return result


cdef int allocate(const Endpoint* ep, RemoteAlloc* alloc, const char* device_name) noexcept nogil:
    """If memory is short, it waits for the windows that are being freed and tries once more."""
    cdef Device* device = NULL
    cdef int result = device_named(device_name, &device) if device_name[0] else 0
    result = result or try_allocate(ep, alloc, device)
    if result != -EDQUOT and result != -ENOMEM:
        return result
    free_memory(alloc)
    await_freeing(alloc.listener)
    return try_allocate(ep, alloc, device)


cdef int register_window(Endpoint* ep, RemoteAlloc* alloc, AllocRequest* request,
                         uint64_t* offset) noexcept nogil:
    """Registers the memory with the listener. An unnamed window closes when `ep` ends."""
    cdef skiff_window_spec spec
    cdef Window* window = NULL
    memset(&spec, 0, sizeof(spec))
    spec.size, spec.access = sizeof(spec), SKIFF_READABLE | SKIFF_WRITABLE
    spec.memory, spec.length = alloc.memory, alloc.length
    spec.place = &alloc.place if alloc.place.kind else NULL
    spec.name, spec.dtype, spec.shape = &request.name[0], &request.dtype[0], &request.shape[0]
    spec.itemsize, spec.ndim = request.itemsize, request.ndim
    spec.release, spec.context = on_release, alloc
    cdef int result = skiff_listener_register(<skiff_listener*>ep.conn.listener, &spec,
                                              <skiff_window**>&window)
    if result < 0:
        return result
    listener_lock(ep.conn.listener)
    window.remote_allocated, window.client = True, NULL if request.name[0] else ep
    listener_unlock(ep.conn.listener)
    offset[0] = window.info.offset
    window_unreference(window)
    return 0


cdef int remote_alloc_make(Endpoint* ep, const char* ext, size_t size,
                           uint64_t* offset) noexcept nogil:
    cdef AllocRequest* request = <AllocRequest*>ext
    cdef int64_t length = 0
    cdef int result = read_length(request, size, &length)
    if result < 0:
        return result
    cdef RemoteAlloc* alloc = <RemoteAlloc*>calloc(1, sizeof(RemoteAlloc))
    if alloc == NULL:
        return fail_memory()
    alloc.listener, alloc.length = listener_hold(ep.conn.listener), length
    atomic_add(&ep.conn.listener.remote_allocated, charge_for(alloc))
    result = allocate(ep, alloc, request.device) or register_window(ep, alloc, request, offset)
    if result < 0:
        alloc_free(alloc, 0)
    if result == -EMFILE:
        return fail(EMFILE, "the peer is out of file descriptors, and each window that it "
                    "allocates holds one; its limit is %d: free a window, or raise `ulimit -n` "
                    "there", descriptor_limit())
    return result


cdef int remote_alloc_free(Endpoint* ep, uint64_t offset) noexcept nogil:
    cdef int result = 0
    listener_lock(ep.conn.listener)
    cdef Window* window = <Window*>window_table_at(&ep.conn.listener.windows, offset)
    if window == NULL and offset >= SKIFF_LISTENER_OFFSETS:
        result = fail(ESTALE, "the window has been freed already")
    elif window == NULL or not window.remote_allocated:
        result = fail(EPERM, "the window is the peer's own; only one that a peer allocated can be "
                      "freed from outside")
    else:
        begin_freeing(window)
    listener_unlock(ep.conn.listener)
    return result


cdef public int remote_alloc_serve(Endpoint* ep, const Frame* frame, const char* ext,
                                   uint64_t* offset) noexcept nogil:
    if ep.conn.listener == NULL or not setting_number(ep.settings, "allow_allocation"):
        return fail(EPERM, "the peer does not allocate for others; give its listener the setting "
                    "allow_allocation, or connect to `skiff serve`")
    if frame.kind == SKIFF_ALLOCATE:
        return remote_alloc_make(ep, ext, frame.ext, offset)
    return remote_alloc_free(ep, frame.offset)


cdef void remote_allocs_end(Endpoint* ep) noexcept nogil:
    """Closes the unnamed windows that an ended endpoint allocated."""
    cdef Listener* listener = ep.conn.listener
    if listener == NULL:
        return
    listener_lock(listener)
    cdef size_t at = listener.windows.count
    while at > 0:
        at -= 1
        if (<Window*>window_table_nth(&listener.windows, at)).client == ep:
            begin_freeing(<Window*>window_table_nth(&listener.windows, at))
    listener_unlock(listener)
