# What stops before a fork, in this order. Each goes on afterwards, in the opposite order.
cdef enum ForkStage:
    FORK_MEMORY  # it may take long, and probes must be answered meanwhile
    FORK_CONTROL
    FORK_TLS
    FORK_STAGES

# Call these two when the library loads.
cdef extern void fork_register(ForkStage stage, void (*before)() noexcept nogil,
                               void (*after)(bint in_child) noexcept nogil) noexcept nogil
cdef extern void fork_zero_in_child(void* variable, size_t size) noexcept nogil

cdef extern void fork_guard() noexcept nogil
cdef extern unsigned current_generation() noexcept nogil
cdef extern int check_generation(unsigned generation) noexcept nogil
cdef extern int descriptor_keep(int descriptor) noexcept nogil
cdef extern void descriptor_drop(int descriptor) noexcept nogil
