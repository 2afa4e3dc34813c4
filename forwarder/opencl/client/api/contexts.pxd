from forwarder.opencl.client.core.types cimport Context, Device


# The device's index in the context, or -1.
cdef extern int context_find(const Context* context, const Device* device) noexcept nogil
