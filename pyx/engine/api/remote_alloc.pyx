"""Windows that a listener allocates for its peers."""
from libc.errno cimport EDQUOT, EMFILE, ENOMEM, EPERM, ESTALE
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_memory
from pyx.base.settings.store cimport setting_number
from pyx.base.thread_pool cimport crew_send
from pyx.engine.api.deregister cimport window_withdraw
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.locks cimport listener_lock, listener_unlock
from pyx.engine.core.references cimport listener_drop, listener_hold, window_unreference
from pyx.engine.core.types cimport Listener, Window
from pyx.engine.core.window_table cimport catalog_at, catalog_nth
from pyx.engine.core.wire cimport Frame, Order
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

cdef enum:
    LEAST_CHARGE = 4096  # even an empty window takes a page and a descriptor

cdef const double FREEING_TIME = 1.0

cdef struct Allotment:
    Listener* listener
    int64_t length
    int64_t reserved  # against the cgroup's memory limit
    bint awaited  # it counts in the listener's being_freed
    skiff_place place  # all zeros on the host
    void* memory


cdef int measure(const Order* order, size_t size, int64_t* length) noexcept nogil:
    cdef unsigned axis
    if (size != sizeof(Order) or order.ndim > SKIFF_MAX_DIMS or order.device[SKIFF_MAX_DEVICE - 1]
            or order.name[SKIFF_MAX_NAME - 1] or order.dtype[SKIFF_MAX_DTYPE - 1]):
        return protocol_error("a malformed allocation")
    length[0] = order.itemsize if order.dtype[0] else 1
    for axis in range(order.ndim):
        if multiply_overflows(length[0], order.shape[axis], length) or length[0] >> 56:
            return fail(ENOMEM, "no machine has memory for that shape")
    return 0


cdef inline int64_t charge_for(const Allotment* allotment) noexcept nogil:
    return max(allotment.length, <int64_t>LEAST_CHARGE)


cdef int reserve(Allotment* allotment) noexcept nogil:
    cdef int result = skiff_memory_reserve(allotment.memory, charge_for(allotment))
    allotment.reserved = charge_for(allotment) if result == 0 else 0
    return result


cdef void free_memory(Allotment* allotment) noexcept nogil:
    if allotment.place.kind:
        skiff_device_free(&allotment.place, allotment.memory)
    else:
        skiff_free(allotment.memory)
    skiff_memory_unreserve(allotment.reserved)
    allotment.memory, allotment.reserved = NULL, 0


cdef void discard(void* context, int unused) noexcept nogil:
    cdef Allotment* allotment = <Allotment*>context
    cdef Listener* listener = allotment.listener
    free_memory(allotment)
    atomic_add(&listener.allotted, -charge_for(allotment))
    if allotment.awaited:
        atomic_add(&listener.leaving, -charge_for(allotment))
        atomic_add(&listener.being_freed, -1)
        futex_wake(&listener.being_freed)
    listener_drop(listener)
    free(allotment)


cdef void release(void* context) noexcept nogil:
    """A device may finish its kernels before it frees memory, and this thread must not block."""
    if not (<Allotment*>context).place.kind or crew_send(discard, context, 0) < 0:
        discard(context, 0)


cdef bint is_allotment(const skiff_window_spec* spec) noexcept nogil:
    return spec.release == release


cdef void begin_freeing(Window* window) noexcept nogil:
    """With the listener's lock. The memory goes once every peer has let go of it."""
    (<Allotment*>window.context).awaited = True
    atomic_add(&window.listener.leaving, charge_for(<Allotment*>window.context))
    atomic_add(&window.listener.being_freed, 1)
    window_withdraw(window)


cdef void await_freeing(Listener* listener) noexcept nogil:
    cdef double deadline = now() + FREEING_TIME
    cdef int count = atomic_get(&listener.being_freed)
    while count > 0 and futex_wait(&listener.being_freed, count, deadline) == 0:
        count = atomic_get(&listener.being_freed)


cdef int acquire_once(const Endpoint* ep, Allotment* allotment, Device* device) noexcept nogil:
    cdef int64_t quota = <int64_t>setting_number(ep.settings, "memory_quota")
    # A peer's word that it has let go may be behind this request; a frozen one's never comes.
    cdef int64_t leaving = min(atomic_get(&allotment.listener.leaving), quota)
    cdef int64_t total = atomic_get(&allotment.listener.allotted) - leaving
    cdef skiff_place place = skiff_place(sizeof(skiff_place), 0, NULL, NULL)
    if quota and total > quota:
        return fail(EDQUOT, "cannot allocate %ld bytes: the peer's memory_quota is %ld, and %ld "
                    "are in use; free a window, or raise the quota there", allotment.length,
                    quota, total - charge_for(allotment))
    if device == NULL:
        return skiff_alloc(allotment.length, &allotment.memory) or reserve(allotment)
    cdef int result = ((reserve(allotment) if device.is_cpu else 0)
                       or skiff_device_alloc(device.name, allotment.length, &place,
                                             &allotment.memory))
    if result == 0:
        allotment.place = place
        allotment.place.stream = SKIFF_NO_STREAM
    return result


cdef int acquire(const Endpoint* ep, Allotment* allotment, const char* device_name) noexcept nogil:
    cdef Device* device = NULL
    cdef int result = device_named(device_name, &device) if device_name[0] else 0
    result = result or acquire_once(ep, allotment, device)
    if result != -EDQUOT and result != -ENOMEM:
        return result
    free_memory(allotment)
    await_freeing(allotment.listener)
    return acquire_once(ep, allotment, device)


cdef int publish(Endpoint* ep, Allotment* allotment, Order* order,
                 uint64_t* offset) noexcept nogil:
    cdef skiff_window_spec spec
    cdef Window* window = NULL
    memset(&spec, 0, sizeof(spec))
    spec.size, spec.access = sizeof(spec), SKIFF_READABLE | SKIFF_WRITABLE
    spec.memory, spec.length = allotment.memory, allotment.length
    spec.place = &allotment.place if allotment.place.kind else NULL
    spec.name, spec.dtype, spec.shape = &order.name[0], &order.dtype[0], &order.shape[0]
    spec.itemsize, spec.ndim = order.itemsize, order.ndim
    spec.release, spec.context = release, allotment
    cdef int result = skiff_listener_register(<skiff_listener*>ep.conn.listener, &spec,
                                              <skiff_window**>&window)
    if result < 0:
        return result
    listener_lock(ep.conn.listener)
    window.allotted, window.tenant = True, NULL if order.name[0] else ep
    listener_unlock(ep.conn.listener)
    offset[0] = window.extent.offset
    window_unreference(window)
    return 0


cdef int check_allowed(const Endpoint* ep) noexcept nogil:
    if ep.conn.listener == NULL or not setting_number(ep.settings, "allow_allocation"):
        return fail(EPERM, "the peer does not allocate for others; give its listener the setting "
                    "allow_allocation, or connect to `skiff serve`")
    return 0


cdef int allotment_make(Endpoint* ep, const char* extra, size_t size,
                        uint64_t* offset) noexcept nogil:
    cdef Order* order = <Order*>extra
    cdef int64_t length = 0
    cdef int result = check_allowed(ep) or measure(order, size, &length)
    if result < 0:
        return result
    cdef Allotment* allotment = <Allotment*>calloc(1, sizeof(Allotment))
    if allotment == NULL:
        return fail_memory()
    allotment.listener, allotment.length = listener_hold(ep.conn.listener), length
    atomic_add(&ep.conn.listener.allotted, charge_for(allotment))
    result = acquire(ep, allotment, order.device) or publish(ep, allotment, order, offset)
    if result < 0:
        discard(allotment, 0)
    if result == -EMFILE:
        return fail(EMFILE, "the peer is out of file descriptors, and each window that it "
                    "allocates holds one; its limit is %d: free a window, or raise `ulimit -n` "
                    "there", descriptor_limit())
    return result


cdef int allotment_free(Endpoint* ep, uint64_t offset) noexcept nogil:
    cdef int result = check_allowed(ep)
    if result < 0:
        return result
    listener_lock(ep.conn.listener)
    cdef Window* window = <Window*>catalog_at(&ep.conn.listener.windows, offset)
    if window == NULL and offset >= SKIFF_LISTENER_OFFSETS:
        result = fail(ESTALE, "the window has been freed already")
    elif window == NULL or not window.allotted:
        result = fail(EPERM, "the window is the peer's own; only one that a peer allocated can be "
                      "freed from outside")
    else:
        begin_freeing(window)
    listener_unlock(ep.conn.listener)
    return result


cdef public int remote_alloc_serve(Endpoint* ep, const Frame* frame, const char* extra,
                                   uint64_t* offset) noexcept nogil:
    if frame.kind == SKIFF_ALLOCATE:
        return allotment_make(ep, extra, frame.extra, offset)
    return allotment_free(ep, frame.offset)


cdef void allotments_end(Endpoint* ep) noexcept nogil:
    """Closes the unnamed windows that an ended endpoint allocated."""
    cdef Listener* listener = ep.conn.listener
    if listener == NULL:
        return
    listener_lock(listener)
    cdef size_t at = listener.windows.count
    while at > 0:
        at -= 1
        if (<Window*>catalog_nth(&listener.windows, at)).tenant == ep:
            begin_freeing(<Window*>catalog_nth(&listener.windows, at))
    listener_unlock(listener)
