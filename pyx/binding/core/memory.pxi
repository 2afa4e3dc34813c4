# Skiff's own memory, and the references that keep registered arrays alive.
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve

ctypedef int (*PendingCall)(void* argument) noexcept

cdef extern from "Python.h":
    int Py_AddPendingCall(PendingCall call, void* argument) nogil


@cython.final
@cython.internal
cdef class Allocation:
    cdef void* memory
    cdef skiff_place place
    cdef bint is_from_malloc

    def __dealloc__(self):
        if self.memory == NULL and self.place.buffer == NULL:
            return
        with nogil:
            if self.is_from_malloc:
                free(self.memory)
            elif self.place.kind == SKIFF_HOST:
                skiff_free(self.memory)
            else:
                skiff_device_free(&self.place, self.memory)


cdef Py_ssize_t allocation_size(object length) except -1:
    if length > sys.maxsize:
        raise ValueError(f"an array of {length} bytes is too large; check the shape")
    return length


def allocate(length):
    """`length` zeroed bytes from skiff_alloc, as an array."""
    cdef cnp.npy_intp count = allocation_size(length)
    cdef Allocation allocation = Allocation()
    cdef int code
    drop_released()
    with nogil:
        code = skiff_alloc(max(count, 1), &allocation.memory)
    check(code)
    return array_over(allocation, allocation.memory, np.dtype("uint8"), 1, &count, NULL, True)


def commit_for_peer(cnp.ndarray array not None):
    """Takes the pages of a new, contiguous array now, if the cgroup's memory limit has room."""
    cdef void* memory = cnp.PyArray_DATA(array)
    cdef uint64_t length = cnp.PyArray_NBYTES(array)
    cdef int code
    with nogil:
        code = skiff_memory_reserve(memory, length)
    check(code)
    skiff_memory_unreserve(length)


# A reference that the garbage collector cannot see, so that nothing but the engine's release,
# not even interpreter exit, frees an array under a peer.
cdef struct Hold:
    Hold* next
    PyObject* array

cdef int64_t released_holds = 0  # the top of a lock-free stack of Hold
cdef int64_t drop_is_scheduled = 0
cdef int64_t scheduling_threads = 0
cdef int64_t scheduling_is_over = 0


cdef Hold* hold_array(object array) except NULL:
    cdef Hold* hold = <Hold*>malloc(sizeof(Hold))
    if hold == NULL:
        raise MemoryError()
    Py_INCREF(array)
    hold.array = <PyObject*>array
    return hold


cdef void drop_hold(Hold* hold) noexcept:
    Py_DECREF(<object>hold.array)
    free(hold)


cdef void release_hold(void* context) noexcept nogil:
    """Runs on any of the engine's threads, which must never wait for the GIL."""
    cdef Hold* hold = <Hold*>context
    while True:
        hold.next = <Hold*>atomic_get(&released_holds)
        if atomic_replace(&released_holds, <int64_t>hold.next, <int64_t>hold):
            break
    atomic_add(&scheduling_threads, 1)
    if not atomic_get(&scheduling_is_over) and not atomic_swap(&drop_is_scheduled, 1):
        if Py_AddPendingCall(run_scheduled_drop, NULL) != 0:
            atomic_set(&drop_is_scheduled, 0)
    atomic_add(&scheduling_threads, -1)


cdef int run_scheduled_drop(void* _unused) noexcept:
    <void>_unused
    atomic_set(&drop_is_scheduled, 0)
    drop_released()
    return 0


cdef void drop_released() noexcept:
    cdef Hold* hold = <Hold*>atomic_swap(&released_holds, 0)
    cdef Hold* following
    while hold != NULL:
        following = hold.next
        drop_hold(hold)
        hold = following


cdef void stop_scheduling_drops() noexcept nogil:
    """Py_AddPendingCall must not run once the interpreter is being torn down."""
    atomic_set(&scheduling_is_over, 1)
    # Bounded, because a forked child may have inherited the count without the thread.
    for _ in range(1000):
        if atomic_get(&scheduling_threads) == 0:
            return
        usleep(1000)
