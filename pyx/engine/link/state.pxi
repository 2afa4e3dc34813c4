# The link's parts of an endpoint. core/types.pxd includes this file.

# A handle for mux.pyx's private state.
cdef struct Mux:
    char opaque

# How far the opening of stripes has got. See connection/stripe_setup.pyx.
cdef enum:
    STRIPES_DECIDED  # `stripes` is final, and may be 0
    STRIPES_POSSIBLE  # no payload has needed them yet
    STRIPES_WANTED  # one has, and the client is to dial them
    STRIPES_DIALLING
    STRIPES_LATE  # dialling is slow, so payloads go without them meanwhile

# The transport's connection.
cdef struct EndpointLink:
    LinkRegistrations registrations
    skiff_link_counters last_counters  # once it has closed
    const skiff_transport* transport
    void* handle  # NULL before it opens and after it closes
    bint immediate  # SKIFF_LINK_INSTANT: the peer can see bytes as soon as they are sent
    bint manual_progress  # SKIFF_LINK_DRIVEN: sent bytes move only while it is polled
    bint ordered  # SKIFF_LINK_ORDERED: puts and frames arrive in the order of posting
    bint gpu_direct  # the transport can register GPU memory, and the setting allows it
    bint encrypted
    int stripes  # how many are in use
    int stripe_state  # a STRIPES_* value; atomic
    const skiff_transport* stripe_transport

# The send side.
cdef struct Tx:
    Buffer buffer  # headers and small payloads that have yet to be sent
    Span payload  # follows the buffer on the link
    uint64_t position  # how much of `payload` has been sent or copied to the buffer
    unsigned payload_flags  # SKIFF_SEND_STABLE if it may be sent zero-copy
    DeviceQueue* queue  # NULL unless `payload` is on a device
    uint64_t staged_from  # the range of `payload` that is in that queue's bounce buffer
    uint64_t staged_to
    bint urgent  # the next send must wake the peer
    bint blocked  # the transport took nothing at the last send
    uint64_t accepted  # bytes given to this module in all
    uint64_t flushed  # bytes of those that the transport has taken
    uint64_t frames  # a counter

# The receive side.
cdef struct Rx:
    Buffer buffer  # unused when the transport has `view`
    const char* bytes  # the next unread byte, in `buffer` or the transport's ring
    size_t available  # how many are there
    size_t consumed  # bytes that have been read from the ring, but not yet returned to it
    bint drained  # the last read was short, so the link is empty
    uint64_t received  # bytes in all, those of the stripes too
