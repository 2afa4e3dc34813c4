cdef extern void fork_guard() noexcept nogil
cdef extern unsigned current_generation() noexcept nogil
cdef extern int check_generation(unsigned generation) noexcept nogil
cdef extern int descriptor_keep(int descriptor) noexcept nogil
cdef extern void descriptor_drop(int descriptor) noexcept nogil
