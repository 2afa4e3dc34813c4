from libc.stdint cimport uint64_t

cdef extern uint64_t host_memory_size(bint with_swap) noexcept nogil  # 0 if unknown

# Each is the tightest limit of this process's cgroup and its ancestors, or INFINITY.
cdef extern double cgroup_cores() noexcept nogil  # as read within the last second
cdef extern double cgroup_memory() noexcept nogil

# Whether `length` more bytes leave `spare` under each memory limit. `limit` and `used` describe
# the one that they do not. At least `least_used` bytes count as used.
cdef extern bint cgroup_has_room(double length, double spare, double least_used, double* limit,
                                 double* used) noexcept nogil
