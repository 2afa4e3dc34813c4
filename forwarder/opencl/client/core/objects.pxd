from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.linux cimport pthread_cond_t


cdef extern from * nogil:
    """
    void driver_lock(void), driver_unlock(void);
    static inline void unlock_at_return(int *unused) { driver_unlock(); }
    #define lock_until_return() \
        __attribute__((cleanup(unlock_at_return))) int locked = (driver_lock(), 0)
    """
    # As a function's first statement, it holds the driver's lock until the function returns.
    void lock_until_return()

cdef extern void driver_lock() noexcept nogil
cdef extern void driver_unlock() noexcept nogil
cdef extern void driver_wait(pthread_cond_t* condition) noexcept nogil
# Everything below needs the lock. These two are for threads that wait for a completion.
cdef extern void await_change() noexcept nogil
cdef extern void signal_change() noexcept nogil

# 0 when there is none left.
cdef extern uint32_t handle_allocate() noexcept nogil
cdef extern void handle_release(uint32_t handle, uint64_t nodes) noexcept nogil

# The object is zeroed, and has one reference. NULL when out of memory.
cdef extern void* object_new(size_t size, int kind,
                             void (*destroy)(void*) noexcept nogil) noexcept nogil
# These take and release an internal reference. Both accept NULL.
cdef extern void* hold(void* object) noexcept nogil
cdef extern void drop(void* object) noexcept nogil
# 0 for an object of that kind, or else the matching CL_INVALID_ error.
cdef extern int check(const void* pointer, int kind) noexcept nogil
# The same for a memory object or a sampler, but safe for any pointer at all.
cdef extern int check_pointer(const void* pointer, int kind) noexcept nogil
# The result of a clCreate... call. On failure it drops the object and returns NULL.
cdef extern void* object_or_error(void* object, int status, int* error) noexcept nogil
cdef extern int add_destructor(void* object, void* function, void* data) noexcept nogil
