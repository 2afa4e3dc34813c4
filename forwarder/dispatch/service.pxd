from pyx.includes.api cimport skiff_endpoint, skiff_listener


# What a library's `void skiff_service(Service*)` fills in. Its `uint64_t skiff_service_allocated()`
# gives the bytes that it counts against memory_quota.
cdef struct Service:
    const char* greeting  # of its clients
    # It takes over the link, and must not block.
    void (*start)(skiff_listener* room, skiff_endpoint* link) noexcept nogil
