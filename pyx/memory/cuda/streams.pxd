from pyx.memory.memory_ops cimport Device

# Finds the device of one of the program's streams, and the graph that is capturing it, or NULL. A
# default stream is `device`'s, or that of the thread's context if it is NULL. The legacy default
# stream becomes NULL.
cdef extern int stream_describe(void** stream, Device** device, void** graph) noexcept nogil
