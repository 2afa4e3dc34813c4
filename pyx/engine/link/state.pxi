# The link's parts of an endpoint. core/types.pxd includes this file.

cdef struct Mux:
    char opaque

# See stripe_setup.pyx.
cdef enum:
    STRIPES_SETTLED
    STRIPES_POSSIBLE
    STRIPES_WANTED
    STRIPES_DIALLING
    STRIPES_LATE  # payloads go without them meanwhile

# The transport's connection.
cdef struct EndpointLink:
    const skiff_transport* transport
    void* handle  # NULL before it opens and after it closes
    bint immediate  # these three are the transport's traits
    bint manual_progress
    bint ordered
    bint gpu_direct
    bint encrypted
    int stripes
    int stripe_state  # atomic
    const skiff_transport* stripe_transport

cdef struct Tx:
    Buffer buffer
    Span payload  # follows the buffer on the link
    uint64_t position
    unsigned payload_flags
    DeviceQueue* queue  # a device's payload is in its room, from `staged_from` to `staged_to`
    uint64_t staged_from
    uint64_t staged_to
    bint urgent
    bint blocked
    uint64_t accepted
    uint64_t flushed
    uint64_t frames

cdef struct Rx:
    Buffer buffer  # unused when the transport has `view`
    Buffer spare
    const char* bytes
    size_t available
    size_t consumed
    bint drained
    uint64_t received  # bytes in all, those of the stripes too
