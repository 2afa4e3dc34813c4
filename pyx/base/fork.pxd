# The parts of the library that pause before a fork, in this order. They resume in reverse.
cdef enum ForkStage:
    FORK_MEMORY  # first, as it may be slow and keepalive probes need responses meanwhile
    FORK_CONTROL
    FORK_TLS
    FORK_STAGES

# Call these two when the library loads. They take effect from the first fork_guard.
cdef extern void fork_register(ForkStage stage, void (*before)() noexcept nogil,
                               void (*after)(bint in_child) noexcept nogil) noexcept nogil
cdef extern void fork_zero_in_child(void* variable, size_t size) noexcept nogil

cdef extern void fork_guard() noexcept nogil
# The generation rises by one in each forked child. check_generation fails for an inherited handle.
cdef extern unsigned current_generation() noexcept nogil
cdef extern int check_generation(unsigned generation) noexcept nogil
# descriptor_track has a descriptor closed in every forked child, and passes -1 through.
# descriptor_close closes such a descriptor.
cdef extern int descriptor_track(int descriptor) noexcept nogil
cdef extern void descriptor_close(int descriptor) noexcept nogil
