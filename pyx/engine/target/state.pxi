# The target's parts of an endpoint. core/types.pxd includes this file.

cdef enum Stage:
    AT_HEADER
    AT_HEADER_EXT
    AT_TASK  # these three are for some frames only, and each leads on to AT_BODY
    AT_PIECES
    AT_STRIPES
    AT_BODY

# The frame that is coming in.
cdef struct RxFrame:
    Stage stage
    Frame header
    char* ext
    uint64_t length  # of the body
    uint64_t position
    Span target
    Window* window
    int error
    char* reason
    skiff_scalar total
    char* snapshot
    uint64_t snapshot_length
    Op* request
    bint after_failure
    Task* task
    DeviceQueue* queue
    uint64_t received  # from `position` to here it is in the lane's room
    bint has_responded  # to earlier requests, ahead of a task that may take long
    bint unfinished  # the last request's work may still be queued on the lane
    void* followed  # the stream that it waited for

# A reply that carries more than an acknowledgement.
cdef struct Response:
    Response* next
    uint64_t sequence
    int error
    uint64_t value
    Window* window  # held while `source` is sent
    Span source
    bint started
    bint striped
    bint alone  # FRAME_ALONE
    char* copy  # a snapshot, or else the source's pattern
    uint64_t snapshot  # how much it counts against MAX_SNAPSHOTS
    size_t peer_bytes
    Task* task  # from `position` on it has parts still to make, each in the lane's room
    DeviceQueue* queue
    uint64_t position
    bint has_part
    char* reason

# One chain's claim on a window that it waits on and then uses.
cdef struct Guard:
    Guard* next
    Window* window  # referenced
    int awaited  # notifications before its next use of the window; 0 while it is using it

# A request for the locks of some windows. See lock_server.pyx.
cdef struct Lock:
    Lock* next
    Endpoint* endpoint  # NULL for a chain of ours
    uint64_t id
    int granted
    int count
    Window* windows[MAX_LOCKED]  # referenced

# A chain that the peer has installed here, as far as its frames concern it.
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
    uint64_t snapshots_held
    Kernel** kernels  # by slot
    Triggered* triggered
    int acks_withheld  # until so many of those have started, or ended
    Lock* peer_lock
    int locking_unseen  # FRAME_LOCKING that the peer has yet to answer; atomic
    uint64_t frames_received
    uint64_t served
    uint64_t refused
