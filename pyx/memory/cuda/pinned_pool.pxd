from pyx.memory.memory_ops cimport Device

# Host memory that every GPU addresses as the host does. It is not zeroed.
cdef extern int pinned_get(Device* device, size_t size, void** memory) noexcept nogil
cdef extern void pinned_put(void* memory, size_t size) noexcept nogil
