from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Context, Memory


cdef extern int check_flags(uint64_t flags) noexcept nogil
cdef extern int check_host_pointer(uint64_t flags, const void* pointer) noexcept nogil
# Checks the flags of a sub-buffer or an image on a buffer, and adds those that it inherits.
cdef extern int inherit_flags(const Memory* parent, uint64_t* flags) noexcept nogil
# The largest value of a CL_DEVICE_ query among the context's devices.
cdef extern uint64_t max_over_devices(const Context* context, unsigned name) noexcept nogil
# NULL when out of memory. `parent` may be NULL.
cdef extern Memory* memory_new(Context* context, Memory* parent, size_t origin, size_t size,
                               uint64_t flags) noexcept nogil
cdef extern int check_buffer(const Memory* memory) noexcept nogil
cdef extern int check_image(const Memory* memory) noexcept nogil
