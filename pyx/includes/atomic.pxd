# Atomic access to integers and pointers. Cython cannot declare a generic function, so these take
# void pointers, and the C compiler sees the real type.
from libc.stdint cimport int64_t


cdef extern from * nogil:
    """
    #define atomic_get(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
    #define atomic_set(p, v) __atomic_store_n(p, v, __ATOMIC_SEQ_CST)
    #define atomic_publish(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
    #define atomic_add(p, v) __atomic_add_fetch(p, v, __ATOMIC_SEQ_CST)
    #define atomic_swap(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
    #define atomic_replace(p, old, v) __sync_bool_compare_and_swap(p, old, v)
    #define memory_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
    #if defined(__x86_64__)
    #define cpu_relax() __builtin_ia32_pause()
    #elif defined(__aarch64__)
    #define cpu_relax() __asm__ volatile("yield")
    #else
    #define cpu_relax() ((void)0)
    #endif
    """
    int64_t atomic_get(const void* place)
    void atomic_set(void* place, int64_t value)
    void atomic_publish(void* place, int64_t value)
    int64_t atomic_add(void* place, int64_t amount)  # returns the new value
    int64_t atomic_swap(void* place, int64_t value)
    bint atomic_replace(void* place, int64_t old, int64_t value)
    void* atomic_get_pointer "atomic_get"(const void* place)
    void atomic_set_pointer "atomic_publish"(void* place, void* value)
    void memory_fence()
    void cpu_relax()
