from libc.stdio cimport FILE

from pyx.memory.memory_ops cimport Device

# A Writer, whose context is a portable Kernel. The entry point is in device_src/entry.h.
cdef extern void portable_write(FILE* out, const Device* device, const void* context) noexcept nogil
