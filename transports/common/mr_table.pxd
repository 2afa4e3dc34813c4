from libc.stdint cimport uint64_t

from transports.contract cimport skiff_region

cdef struct Registration:
    char* start
    uint64_t length
    const skiff_region* region
    void* handle  # the library's

ctypedef void (*Deregister)(void* link, void* handle) noexcept nogil

# A registry is a pointer, NULL while it is empty.
cdef extern int registry_add(void** registry, const skiff_region* region,
                             void* handle) noexcept nogil
# Returns the handle, or NULL if the region is not there.
cdef extern void* registry_remove(void** registry, const skiff_region* region) noexcept nogil
# May miss one where regions overlap.
cdef extern const Registration* registry_around(void** registry, const void* start,
                                                uint64_t length) noexcept nogil
cdef extern void registry_clear(void** registry, Deregister deregister, void* link) noexcept nogil
