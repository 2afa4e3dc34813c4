from libc.stdint cimport uint64_t

from forwarder.opencl.common.records cimport Bytes
from forwarder.opencl.server.model cimport Session, Slot


# NULL unless it holds an object of that kind. `status` gets the cause, if it is still 0.
cdef extern Slot* slot_at(Session* session, uint64_t number, int kind, int* status) noexcept nogil
cdef extern void* object_at(Session* session, uint64_t number, int kind, int* status) noexcept nogil
# The objects of an array of 32-bit slots, for the caller to free.
cdef extern Bytes objects_at(Session* session, const void* numbers, size_t size, int kind,
                             int* status) noexcept nogil
# Releases what was there. It gives NULL, and releases the object, if there is no room.
cdef extern Slot* slot_fill(Session* session, uint64_t number, int kind, void* object,
                            int status) noexcept nogil
cdef extern void slot_clear(Session* session, uint64_t number) noexcept nogil
# Counts its memory object against memory_quota, and `on_host` against the cgroup's memory limit.
# Releases it if either is exceeded.
cdef extern void slot_charge(Session* session, Slot* slot, uint64_t number,
                             bint on_host) noexcept nogil
