# The target's parts of an endpoint. core/types.pxd includes this file. They are under the
# endpoint's lock, except that the blocking thread owns them while `run.is_blocking` is set.

# How far the incoming frame has got. Only some frames have the stages between the second and last.
cdef enum Stage:
    AT_HEADER
    AT_HEADER_EXT
    AT_TASK  # the blocking thread must run it
    AT_PIECES  # its payload goes through a bounce buffer
    AT_STRIPES  # its payload arrives on the stripes
    AT_BODY

# The frame that is coming in.
cdef struct RxFrame:
    Stage stage
    Frame header
    char* ext  # the header extension
    uint64_t length  # of the body
    uint64_t position
    Span target  # the window's bytes that a request covers
    Window* window
    Window* compound  # held; `window`, if the request is vectored
    Tag* tag  # for the next notification
    int error
    char* reason
    skiff_scalar value  # for the response: a reduction, an atomic's old value, or an offset
    char* snapshot
    uint64_t snapshot_length
    Op* request  # our op, if the frame is a response
    bint after_failure  # the previous request failed
    Task* task
    DeviceQueue* queue
    uint64_t received  # the body from `position` to here is in the queue's bounce buffer
    bint has_responded  # respond_before_blocking has already held this request back
    bint work_queued  # the previous request's work may still be on the device queue
    void* awaited_stream  # the window's stream that this work waited for

# A response that carries more than an acknowledgement.
cdef struct Response:
    Response* next
    uint64_t sequence  # its request's number
    int error
    uint64_t value
    Window* window  # held while `source` is sent
    Span source
    bint started  # its last frame has gone to tx
    bint striped
    bint alone  # FRAME_ZERO_COPY
    char* copy  # a snapshot, or else the source's layout
    uint64_t snapshot  # how much it counts against MAX_SNAPSHOTS
    size_t peer_bytes
    Task* task  # makes the payload from `position` on, one bounce buffer at a time
    DeviceQueue* queue
    uint64_t position
    bint has_part  # `source` is a part that has yet to be sent
    char* reason

# Marks a window that a triggered chain waits on and then uses. Under lock_server.pyx's mutex.
cdef struct Guard:
    Guard* next
    Window* window  # referenced
    int awaited  # notifications before its next use of the window; 0 while it is using it

# A request for the locks of some windows. See lock_server.pyx.
cdef struct Lock:
    Lock* next
    Endpoint* endpoint  # NULL for a triggered chain that runs here
    uint64_t id
    int granted  # atomic
    int count
    Window* windows[MAX_LOCKED]  # referenced

# The part of an installed chain that the peer's frames act on.
cdef struct Triggered:
    Triggered* next
    uint64_t id
    int stop  # atomic
    bint has_guards
    bint withholds_acks  # the peer is closing, and waits for its end

cdef struct Target:
    Response* first_response
    Response* last_response
    int response_count
    uint64_t requests_applied
    uint64_t requests_acknowledged
    uint64_t fences_reported  # of the initiator's fences_for_peer
    uint64_t snapshots_held  # bytes in responses that have yet to be sent
    Kernel** kernels  # by slot
    Triggered* triggered
    int acks_withheld  # how many of those must start, or end, before we acknowledge again
    TagCount* peer_tags  # referenced, or NULL
    TagCount* triggered_tags  # likewise, for those of the peer's triggered chains
    Lock* peer_lock  # requested or granted
    int locking_unseen  # FRAME_LOCKING frames that the peer has yet to confirm; atomic
    uint64_t frames_received
    uint64_t served
    uint64_t refused
