from libc.stdint cimport uint64_t

cdef extern uint64_t host_memory_size(bint with_swap) noexcept nogil  # 0 if unknown

# Each is the tightest limit of this process's cgroup and its ancestors, or INFINITY.
cdef extern double cgroup_cores() noexcept nogil  # as read within the last second
cdef extern double cgroup_memory() noexcept nogil

# Whether `length` more bytes would leave `spare` free under every memory limit. If not, `limit` and
# `used` describe the limit that would be exceeded. At least `min_used` bytes count as used.
cdef extern bint cgroup_has_space(double length, double spare, double min_used, double* limit,
                                  double* used) noexcept nogil
