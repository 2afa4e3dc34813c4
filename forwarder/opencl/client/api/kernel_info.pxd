from forwarder.opencl.client.core.types cimport Device, KernelInfo, Program, Variant


# The first lookup of a name queries the nodes, and releases the lock.
cdef extern int kernel_info_find(Program* program, const char* name,
                                 KernelInfo** function) noexcept nogil
# NULL unless the program is built for that device.
cdef extern Variant* variant_for(const Program* program, const KernelInfo* function,
                                 const Device* device) noexcept nogil
cdef extern void kernel_info_clear(Program* program) noexcept nogil
