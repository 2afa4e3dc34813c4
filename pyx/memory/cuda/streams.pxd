from pyx.memory.memory_ops cimport Device

cdef enum:
    PER_THREAD_STREAM = 2

# Finds the device of one of the program's streams, and the graph that is capturing it, or NULL. A
# default stream is `device`'s, or that of the thread's context if it is NULL.
cdef extern int stream_describe(void* stream, Device** device, void** graph) noexcept nogil


cdef inline bint is_default_stream(const void* stream) noexcept nogil:
    return <size_t>stream <= PER_THREAD_STREAM


cdef inline bint are_same_stream(const void* one, const void* other) noexcept nogil:
    """The legacy default stream and each thread's wait for each other."""
    return one == other or (is_default_stream(one) and is_default_stream(other))
