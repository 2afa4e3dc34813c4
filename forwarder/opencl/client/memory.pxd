from libc.stdint cimport uint64_t

from forwarder.opencl.client.model cimport Context, Memory, Node, Object


# Has the node make a memory object or a sampler, unless it has. Other kinds need nothing.
cdef extern void make_present(Object* object, Node* node) noexcept nogil
cdef extern int check_flags(uint64_t flags) noexcept nogil
cdef extern int check_host_pointer(uint64_t flags, const void* pointer) noexcept nogil
# The flags of an object on another's bytes, with those that it inherits.
cdef extern int inherit_flags(const Memory* parent, uint64_t* flags) noexcept nogil
# The largest value of a device's fact among the context's devices.
cdef extern uint64_t largest_fact(const Context* context, unsigned name) noexcept nogil
# NULL when out of memory. `parent` may be NULL.
cdef extern Memory* memory_new(Context* context, Memory* parent, size_t origin, size_t size,
                               uint64_t flags) noexcept nogil
cdef extern void drop_first_bytes(Memory* memory) noexcept nogil
cdef extern int check_buffer(const Memory* memory) noexcept nogil
cdef extern int check_image(const Memory* memory) noexcept nogil
