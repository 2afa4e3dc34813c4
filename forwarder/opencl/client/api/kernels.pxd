from forwarder.opencl.client.core.types cimport Kernel, Variant


# Includes the kernel's local memory arguments.
cdef extern size_t local_memory_of(const Kernel* kernel, const Variant* variant) noexcept nogil
