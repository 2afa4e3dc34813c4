from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.linux cimport pthread_cond_t


cdef extern from * nogil:
    """
    void driver_lock(void), driver_unlock(void);
    static inline void end_turn(int *unused) { driver_unlock(); }
    #define take_turn() __attribute__((cleanup(end_turn))) int turn = (driver_lock(), 0)
    """
    # As a function's first statement, it holds the driver's lock until that returns.
    void take_turn()

cdef extern void driver_lock() noexcept nogil
cdef extern void driver_unlock() noexcept nogil
cdef extern void driver_wait(pthread_cond_t* condition) noexcept nogil
# Everything below needs the lock. These two are for the threads that wait for a command or a reply.
cdef extern void await_change() noexcept nogil
cdef extern void announce_change() noexcept nogil

# 0 when there is none left.
cdef extern uint32_t slot_take() noexcept nogil
cdef extern void slot_release(uint32_t slot, uint64_t nodes) noexcept nogil

# It is zeroed, and has one reference. NULL when out of memory.
cdef extern void* object_new(size_t size, int kind,
                             void (*destroy)(void*) noexcept nogil) noexcept nogil
# These two accept NULL.
cdef extern void* hold(void* object) noexcept nogil
cdef extern void drop(void* object) noexcept nogil
# 0, or the kind as the error.
cdef extern int check(const void* handle, int kind) noexcept nogil
# The same for a memory object or a sampler, and for any pointer at all.
cdef extern int check_listed(const void* pointer, int kind) noexcept nogil
# What a call that makes an object returns. If it failed, the object is dropped.
cdef extern void* outcome(void* object, int status, int* error) noexcept nogil
cdef extern int add_farewell(void* object, void* function, void* data) noexcept nogil
