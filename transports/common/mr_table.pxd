from libc.stdint cimport uint64_t

from pyx.includes.transport_api cimport skiff_region

cdef struct Registration:
    char* start
    uint64_t length
    const skiff_region* region
    void* handle  # an ibv_mr or a ucp_mem

ctypedef void (*Deregister)(void* link, void* handle) noexcept nogil

# A table is a pointer, which is NULL while the table is empty.
cdef extern int mr_table_add(void** mr_table, const skiff_region* region,
                             void* handle) noexcept nogil
# Returns the handle, or NULL if the region is not there.
cdef extern void* mr_table_remove(void** mr_table, const skiff_region* region) noexcept nogil
# Finds a region that contains the range. It may miss one if regions overlap.
cdef extern const Registration* mr_table_find(void** mr_table, const void* start,
                                              uint64_t length) noexcept nogil
cdef extern void mr_table_clear(void** mr_table, Deregister deregister, void* link) noexcept nogil
