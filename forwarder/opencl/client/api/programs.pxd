from forwarder.opencl.client.core.types cimport Build, Context, Device, Program
from forwarder.opencl.protocol cimport CodeKind


# With `count` 0 it is for all the context's devices. NULL when out of memory.
cdef extern Program* program_new(Context* context, CodeKind code_kind, unsigned count,
                                 Device** devices) noexcept nogil
# NULL if the program is not for that device.
cdef extern Build* build_for(const Program* program, const Device* device) noexcept nogil
cdef extern int check_devices(const Context* context, unsigned count,
                              Device** devices) noexcept nogil
cdef extern bint is_executable(const Build* build) noexcept nogil
# The first build that has kernels, or NULL.
cdef extern Build* first_executable(const Program* program) noexcept nogil
