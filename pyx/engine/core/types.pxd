# The engine's objects. docs/architecture.md tells how they work together.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from pyx.base.buffer cimport Buffer
from pyx.base.epoll cimport EpollSet
from pyx.base.keyfile cimport KEY_LENGTH
from pyx.base.resolve cimport Dialling
from pyx.base.settings.transports cimport TRANSPORT_NAME
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.base.tls cimport Tls
from pyx.engine.core.handshake_wire cimport MAX_CHOICES, MAX_REFUSALS, HandshakeMessage, Hello
from pyx.engine.core.wire cimport (
    KERNEL_SLOTS, MAX_LOCKED, WORKSPACE_TEXT, Announcement, Call, Frame, IpcSource, StepSpec,
)
from pyx.fused.kernels.kernel cimport Kernel
from pyx.fused.ops.spans cimport Fusion
from pyx.includes.api cimport (
    SKIFF_MAX_GREETING, SKIFF_MAX_PARAMETERS, skiff_callback, skiff_counters, skiff_scalar,
    skiff_settings,
)
from pyx.includes.door_api cimport SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport pthread_mutex_t, sockaddr_storage, socklen_t
from pyx.includes.transport_api cimport (
    SKIFF_MAX_STRIPES, SKIFF_TOKEN_LENGTH, skiff_region, skiff_transport,
)
from pyx.memory.backing cimport Backing
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.host cimport Allocation
from pyx.memory.memory_ops cimport Address, Device, Grid, IpcKey, Value
from pyx.memory.span cimport Span

cdef enum:
    REASON_TEXT = 1536
    PROGRESS_BUDGET = 2 << 20  # bytes each way before the endpoint's lock is offered to others
    INLINE_BUDGET = 64 << 10  # bytes that a post moves itself
    PIECE = 128 << 10  # what stays in cache between arriving and being applied

# What initiator and target both know of a window.
cdef struct WindowInfo:
    uint64_t offset
    uint64_t length
    uint32_t access
    int type  # UNTYPED, or a skiff_type: SKIFF_BYTES for a dtype without fused operations
    const char* name
    uint32_t device  # as in an Announcement

cdef enum:
    UNTYPED = -1

cdef enum:
    BLOCK_ENTRIES = 126

cdef struct Block:
    size_t count
    WindowInfo* entries[BLOCK_ENTRIES]

# See sorted.pyx.
cdef struct SortedList:
    Block** blocks
    size_t count
    size_t cursor  # the block that was last asked for by index...
    size_t before_cursor  # ...and how many entries come before it

cdef struct WindowTable:
    SortedList by_offset
    SortedList by_name
    size_t count

# What closing a window, or its owner, waits for. Both are atomic. See release.pyx.
cdef struct Releases:
    int pending  # windows
    int64_t due  # in ms: when the peers of ended endpoints count as frozen

cdef struct Watcher:
    Watcher* next
    skiff_callback callback
    void* context
    unsigned flags
    Endpoint* endpoint
    Listener* listener

# Wakes sleeping threads and calls watchers.
cdef struct WaitQueue:
    int wakeups
    int sleepers
    unsigned state
    pthread_mutex_t lock
    Watcher* watchers

cdef struct Window:
    WindowInfo info
    skiff_region region
    Address start
    Backing backing  # see claims.pyx
    void* stream  # SKIFF_NO_STREAM for host memory too
    bint shared
    IpcKey ipc_key
    char* why_unshared
    bint remote_allocated  # a peer allocated it; these two under the listener's lock
    const Endpoint* client  # it closes when this ends
    unsigned generation
    int references  # the handle, and one for all holds together
    int holds  # each peer that may touch the memory; at 0 the memory is released
    int deregistered
    Releases releases
    int revoked  # the target refuses it
    int64_t notifications
    Guard* guards  # these two are lock_server.pyx's
    bint locked
    Endpoint* endpoint  # the owner is one of these two
    Listener* listener
    Allocation* allocation
    Announcement* announcement
    size_t announcement_size
    void (*release)(void* context) noexcept nogil
    void* context

cdef struct RemoteWindow:
    WindowInfo info
    uint64_t id
    char* mapped
    uint64_t native
    size_t peer_bytes
    bint native_refused
    bint has_stream
    bint needs_lock
    bint is_ours  # the peer is this process, and has it at `our_address`
    char* our_address
    const IpcKey* ipc_key  # NULL once it has failed to open
    Address opened
    Announcement* announcement
    char* reason

cdef enum Report:
    REPORT_NOTHING
    REPORT_TO_OWNER
    REPORT_TO_POLL
    REPORT_TO_FENCE

cdef enum:
    # Beside skiff.h's transfer flags.
    OP_HELD_BACK = 1 << 11  # it was cancelled while the queue waited for a lock
    OP_LOCKS = 1 << 12  # it has asked for the lock of the windows that it changes
    OP_OVERLAPS = 1 << 13  # its local buffer lies in its window, so it must be staged
    OP_STAGED = 1 << 14  # `local` is in `copy`
    OP_URGENT = 1 << 15  # a frame that passes the ops which wait, and waits for no answer
    OP_STREAM = 1 << 16
    OP_STARTED = 1 << 17
    OP_LAST_FRAGMENT = 1 << 18
    OP_FOR_PEER = 1 << 19
    OP_AWAITS_ACK = 1 << 20  # the peer has the write's bytes, and only its word is missing
    OP_OFFLOADED = 1 << 21  # the link moves it by itself
    OP_CLOSE_FLUSH = 1 << 22
    OP_DEVICE_RMA = 1 << 23  # a direct transfer that a device makes
    OP_FOLLOWS_STREAM = 1 << 24  # a fence has waited for the window's stream; or is that fence
    OP_SNAPSHOT = 1 << 25
    # the peer, or the stripes, read the caller's buffer in their own time
    OP_SOURCE_IN_USE = 1 << 26
    OP_STEP = 1 << 27  # of the chain that is its parent
    OP_RUNS_CODE = 1 << 28
    OP_PART = 1 << 29  # of its parent, from element `moved` on
    OP_CHARGED = 1 << 30  # to the peer, so it counts in the endpoint's `burden`

# An op's call of a kernel.
cdef struct Invocation:
    Call call
    uint64_t arguments[SKIFF_MAX_PARAMETERS]
    uint64_t window_ids[SKIFF_MAX_PARAMETERS]
    uint64_t* produced

# A transfer, or a frame that must keep its place among transfers. It is skiff.h's request.
cdef struct Op:
    Op* next
    Endpoint* endpoint
    int references
    int done  # reported; a cancelled op is done while it is still in flight
    int result
    Report report
    unsigned kind  # a skiff_kind or a FRAME_* value
    unsigned flags
    unsigned op
    unsigned type
    unsigned local_type  # 0 unless it is widened, or a kernel's
    unsigned path
    unsigned coalesced  # so many later writes, of which `sequence` and `mark` are the last one's
    uint64_t window_id
    uint64_t offset
    Span local
    Span remote  # on a direct path `base` is the mapping, or the offset within the window
    uint64_t moved
    uint64_t sequence  # ends once the peer has answered this request...
    uint64_t tx_end  # ...and this many bytes have left...
    uint64_t offload_end  # ...and this many have landed by native access
    skiff_scalar operand
    skiff_scalar expected
    void* cookie
    RemoteWindow* target
    Window* window  # held
    Op* parent  # a fragment's message, a step's chain, or the op that this goes ahead of
    void* stream  # of a local buffer on a device...
    void* event  # ...and how far that must get before the op starts
    Kernel* kernel  # held
    Invocation* invocation
    char* ext  # for the kinds that make their own
    size_t ext_size
    char* reason  # for its failure
    char* copy  # stands in for the caller's buffer, so that cancelling can give that back

cdef struct Queue:
    Op* head
    Op* tail

# What the thread that is pumping may wait for. See runner.pyx.
cdef enum ProgressMode:
    NON_BLOCKING
    MAY_WAIT
    MAY_BLOCK

cdef enum:
    NEEDS_BLOCKING = 1
    NEEDS_RETRY = 2

# In order. An endpoint never goes back, and skips only ENDPOINT_OPEN, if connecting fails.
cdef enum EndpointState:
    ENDPOINT_CONNECTING
    ENDPOINT_OPEN
    ENDPOINT_ENDED  # it has an error, its ops have ended, and no caller's buffer is touched again
    ENDPOINT_RETIRED  # its progress thread has begun to free what it holds
    ENDPOINT_RELEASED  # the peer can reach none of its windows

# The ops that have not started, and those that the program has yet to hear of.
cdef struct Ops:
    Queue queue
    Queue completions
    int posted
    int queue_depth
    int silent_error
    int unseen_failures  # of requests that the program holds; atomic
    uint64_t failed

# The pass of progress that is under way. See blocking.pyx.
cdef struct Pass:
    ProgressMode mode
    bint more  # it stopped with work left
    unsigned stalls  # NEEDS_*, since it began
    bint is_blocking
    int pool_threads  # the runner and the stripes' threads, which use the link without the lock

# The endpoints that a progress thread has been asked to look at.
cdef struct RunQueue:
    pthread_mutex_t lock
    Endpoint* woken
    bint sleeping
    int alarm  # an eventfd

# What other threads tell the progress thread and the control thread. See wakeup.pyx.
cdef struct Wakeup:
    RunQueue* queue
    Endpoint* next_woken  # under that queue's lock. The rest is atomic
    int listed  # its progress thread has it, or is about to
    int waited  # something has waited for the peer since the last probe
    int served_unasked  # native access has landed since then, so the peer's silence is harmless

include "../pipeline/state.pxi"
include "../link/state.pxi"
include "../window/state.pxi"
include "../initiator/state.pxi"
include "../target/state.pxi"
include "../progress/state.pxi"
include "../submit/state.pxi"
include "../api/state.pxi"
include "../connection/state.pxi"

# Any folder may read any part. Only the folder that declares a part writes it, and `make lint`
# checks that. locks.pxd says which lock a field needs.
cdef struct Endpoint:
    pthread_mutex_t lock
    int contenders  # atomic, as are the next four
    int references
    int state  # an EndpointState
    int error  # an errno value once it has ended
    int hangup  # the error that the next pass of progress is to end it with
    unsigned generation
    bint connected  # it is open, or has been
    bint changed  # wake the wait queue on unlocking
    skiff_settings* settings
    WaitQueue waitq
    Ops ops
    Pass run
    Wakeup wakeup
    Releases releases
    int64_t peer_bytes  # bytes that the peer's frames have made us keep; atomic
    int64_t max_peer_bytes
    skiff_counters counters  # only those of our own transfers; see counters.pyx

    EndpointLink link
    Tx tx
    Rx rx
    EndpointWindows windows
    Initiator initiator
    Offload offload
    Mailbox mailbox
    Target target
    RxFrame rx_frame
    Progress progress
    PollMode poll_mode
    IdleTrim idle_trim
    Submit submit
    Watch watch
    Pipeline pipeline
    EndpointConnection conn
    char reason[REASON_TEXT]  # core's, for `error`

cdef struct Listener:
    pthread_mutex_t lock
    int references
    unsigned generation
    int closed
    bint deferred
    bint unattended  # nobody accepts
    uint32_t backlog
    Endpoint* first  # by arrival, so the accepted ones come first
    Endpoint* last
    Endpoint* first_waiting
    uint32_t waiting
    int acceptors
    Endpoint* last_notifier
    int window_waiters
    WindowTable windows
    Releases releases
    uint64_t next_offset
    int64_t remote_allocated  # bytes that peers have allocated...
    int64_t freeing_bytes  # ...and of those, the ones that go once every peer has let go
    int being_freed
    WaitQueue waitq
    Connection* connection
    char address[ADDRESS_TEXT]
    uint64_t socket_file[2]  # the device and inode of the file that closing removes, or zeros
    skiff_counters departed  # the sums of the endpoints that have ended; atomic
    skiff_counters reported  # the sums that were last given out
    uint64_t total_peers
    uint64_t turned_away  # atomic

cdef inline void queue_push(Queue* queue, Op* op) noexcept nogil:
    op.next = NULL
    if queue.head == NULL:
        queue.head = op
    else:
        queue.tail.next = op
    queue.tail = op


cdef inline Op* queue_pop(Queue* queue) noexcept nogil:
    cdef Op* op = queue.head
    queue.head = op.next
    return op
