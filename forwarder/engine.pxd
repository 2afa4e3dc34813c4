# Inline helpers with which the forwarders fill in the structs of skiff.h.
from libc.string cimport memset, strlen

from pyx.includes.api cimport (
    SKIFF_WRITABLE, skiff_connect_start, skiff_endpoint, skiff_options, skiff_settings,
    skiff_transfer, skiff_window_spec,
)


cdef inline void transfer_init(skiff_transfer* transfer, int kind) noexcept nogil:
    memset(transfer, 0, sizeof(skiff_transfer))
    transfer.size = sizeof(skiff_transfer)
    transfer.kind = kind


cdef inline skiff_window_spec write_only_window_spec(void* memory, size_t length) noexcept nogil:
    """A window that the peer may only write."""
    cdef skiff_window_spec spec
    memset(&spec, 0, sizeof(spec))
    spec.size, spec.access, spec.memory, spec.length = sizeof(spec), SKIFF_WRITABLE, memory, length
    return spec


cdef inline int connect_service(const char* address, const skiff_settings* settings,
                                const char* greeting, skiff_endpoint** endpoint) noexcept nogil:
    """Starts to connect to a daemon. The private data, `greeting`, selects the service."""
    cdef skiff_options options
    memset(&options, 0, sizeof(options))
    options.size, options.settings = sizeof(options), settings
    options.greeting, options.greeting_length = greeting, strlen(greeting)
    return skiff_connect_start(address, &options, endpoint)
