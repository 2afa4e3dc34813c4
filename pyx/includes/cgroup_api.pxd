# Keeping within the cgroup's limits, for the binding and the forwarders. It is not part of skiff.h.
from libc.stdint cimport uint64_t

# The cores that this process may keep busy: those of its affinity, or fewer under a CPU quota.
cdef extern int skiff_core_count() noexcept nogil

# Counts host memory that a peer has asked for against the memory limit, or gives ENOMEM. Unless
# `memory` is NULL, a zero may be written to each of its pages.
cdef extern int skiff_memory_reserve(void* memory, uint64_t length) noexcept nogil
cdef extern void skiff_memory_unreserve(uint64_t length) noexcept nogil
