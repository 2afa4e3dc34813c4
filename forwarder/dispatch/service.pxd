from pyx.includes.api cimport skiff_endpoint, skiff_listener


# A forwarder's library fills this in, in its `void skiff_service(Service*)`. It also exports
# `uint64_t skiff_service_allocated()`, which returns the bytes that count against memory_quota.
cdef struct Service:
    const char* greeting  # the private data that its clients connect with
    # Takes ownership of the endpoint, and must not block.
    void (*start)(skiff_listener* listener, skiff_endpoint* endpoint) noexcept nogil
