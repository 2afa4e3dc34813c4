# The engine's objects and an endpoint's states. docs/architecture.md tells how they work together.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from pyx.base.buffer cimport Buffer
from pyx.base.epoll cimport EpollSet
from pyx.base.keyfile cimport KEY_LENGTH
from pyx.base.resolve cimport ConnectAttempts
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
    SKIFF_MAX_STRIPES, SKIFF_TOKEN_LENGTH, skiff_link_counters, skiff_region, skiff_transport,
)
from pyx.memory.backing cimport Backing
from pyx.memory.cuda.enqueued cimport Enqueued
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.host cimport Allocation
from pyx.memory.layout cimport Layout
from pyx.memory.memory_ops cimport Address, Device, Grid, IpcKey, Value
from pyx.memory.registration_cache cimport CachedRange, LinkRegistrations
from pyx.memory.span cimport Extent, Span

cdef enum:
    REASON_TEXT = 1536  # bytes for the text of an endpoint's error
    PROGRESS_BUDGET = 2 << 20  # bytes each way before the endpoint's lock is offered to others
    INLINE_BUDGET = 64 << 10  # bytes that a post moves itself
    PIECE = 128 << 10  # bytes that stay in cache between arriving and being applied
    UNTYPED = -1  # a WindowInfo's `type`
    BLOCK_ENTRIES = 126  # of a SortedBlock

# What initiator and target both know of a window. Window and RemoteWindow start with it.
cdef struct WindowInfo:
    uint64_t offset
    uint64_t length
    uint32_t access  # SKIFF_READABLE and SKIFF_WRITABLE
    int type  # UNTYPED, or a skiff_type: SKIFF_BYTES for a dtype without fused operations
    const char* name
    uint32_t device  # as in an Announcement

cdef struct SortedBlock:
    size_t count
    WindowInfo* entries[BLOCK_ENTRIES]

cdef struct SortedList:
    SortedBlock** blocks
    size_t count  # of blocks
    size_t cursor  # the block that was last asked for by index
    size_t before_cursor  # how many entries come before that block

# See window_table.pyx.
cdef struct WindowTable:
    size_t count
    SortedList lists[3]  # one for each key
    bint is_remote  # it holds RemoteWindows, and not Windows

# The windows that a close waits for. See api/close.pyx.
cdef struct Releases:
    int pending  # windows whose memory is still held; atomic
    int64_t due  # when the peers of ended endpoints count as frozen, in ms; atomic

# A program's callback for changes of state.
cdef struct Watcher:
    Watcher* next
    skiff_callback callback
    void* context
    unsigned flags  # SKIFF_WATCH_*
    Endpoint* endpoint  # what it watches, unless that is `listener`
    Listener* listener

# Wakes sleeping threads and calls watchers.
cdef struct WaitQueue:
    int wakeups  # a futex that counts wake-ups; atomic
    int sleepers  # atomic
    unsigned state  # the state bits that watchers are given; atomic
    pthread_mutex_t lock  # guards `watchers`
    Watcher* watchers

# Counts the tags from one source, to limit those that are unread. See tags.pyx.
cdef struct TagCount:
    int references  # atomic
    uint64_t received  # under the endpoint's lock
    uint64_t taken  # read or discarded; atomic

cdef struct Tag:
    Tag* next
    TagCount* count  # referenced
    uint64_t value
    int64_t number  # of its notification, from 1

# The failure of an enqueued call, which a later call reports. See failure.pyx.
cdef struct Failure:
    int code
    char reason[REASON_TEXT]

# A window's notifications. Only those that have a tag are kept one by one.
cdef struct Notifications:
    int64_t arrived  # atomic
    int64_t taken  # atomic
    int has_tags  # it has had one, so taking needs the lock; atomic
    pthread_mutex_t lock  # guards the rest
    Tag* first
    Tag* last
    bint closed

# A memory region that this process has registered. Its owner is an endpoint or a listener.
cdef struct Window:
    WindowInfo info
    skiff_region region  # the memory, as the transport registers it
    Address start  # the memory, as a device addresses it
    bint is_fixed  # SKIFF_FIXED_OFFSET
    Backing backing  # the file or buffer behind it; see pipeline/range_lock.pyx
    void* stream  # SKIFF_NO_STREAM if it has none, as for host memory
    bint shared  # `ipc_key` is valid
    IpcKey ipc_key
    char* no_ipc_reason  # why it has no IPC handle, or NULL
    bint remote_allocated  # a peer allocated it; under the listener's lock
    const Endpoint* client  # it closes when this endpoint ends; under the listener's lock
    unsigned generation  # of forks, so that a child can refuse an inherited handle
    int references  # keep this struct; all holds together count as one. Atomic
    int holds  # keep the memory: one for each peer or operation that may touch it. Atomic
    int deregistered  # closing has begun; atomic
    Releases releases
    int revoked  # closing has timed out, so the target refuses requests for it; atomic
    Window* next_deregistered  # while the peers are being told
    Notifications notifications
    int enqueued_waits  # that have not ended, and are not in a graph; atomic
    void* wait_stream  # of the last of those; atomic
    Failure* wait_failure  # of an enqueued wait, if a listener owns it; atomic
    Guard* guards  # under target/lock_server.pyx's mutex
    bint locked  # a writer has its window lock; under the same mutex
    Endpoint* endpoint  # its owner, or NULL
    Listener* listener  # its owner, or NULL
    Allocation* allocation  # NULL unless Skiff allocated the memory
    Announcement* announcement  # what peers are sent, without the rkey
    size_t announcement_size
    void (*release)(void* context) noexcept nogil  # called after the last hold
    void* context
    # A compound window stands for those that a vectored request reaches. See target/compound.pyx.
    Window** members  # held
    size_t member_count
    uint64_t revocations  # the process's count, when none of the members had been revoked

# One of the peer's windows, as it was announced.
cdef struct RemoteWindow:
    WindowInfo info
    uint64_t id  # counts from 1 on each endpoint, and is never used again
    char* mapped  # its mapping in this process, or NULL
    uint64_t native  # the transport's unpacked rkey, or 0
    size_t peer_bytes  # what it counts in the endpoint's `peer_bytes`
    bint native_refused  # the transport's put and get cannot be used
    bint has_stream  # ANNOUNCE_STREAM
    bint needs_lock  # a write must take its window lock first
    bint is_ours  # the peer is this process
    char* address  # if so, where it has the window. Otherwise all are off by the same distance
    const IpcKey* ipc_key  # NULL once it has failed to open
    uint64_t stream  # as in an IpcWindow
    uint64_t followed_at  # 1 more than the messages received when an enqueue last followed that
    Address* opened  # where each GPU that has opened `ipc_key` has it, the last one to use it first
    unsigned opened_count
    Device* host_copier  # the GPU that copies between it and host memory, once one has
    Announcement* announcement
    char* reason  # why a faster path is not used, or NULL

# Who is told of an op's end.
cdef enum Report:
    REPORT_NOTHING
    REPORT_TO_OWNER  # the holder of its request
    REPORT_TO_POLL  # the completion queue
    REPORT_TO_FENCE  # the next fence, and only of a failure

cdef enum:
    # An op's flags. The lower bits are skiff.h's transfer flags.
    OP_ENQUEUED = 1 << 8  # a stream has reached it. A fence awaits such calls, up to number `tag`
    OP_IN_BATCH = 1 << 9  # a step that may take a direct path, since it has no order to keep
    OP_COUNTS_TAGS = 1 << 10  # it has asked the peer how many of our tags are unread
    OP_HELD_BACK = 1 << 11  # it was cancelled while the queue waited for a window lock
    OP_LOCKS = 1 << 12  # it has asked for the lock of the windows that it changes
    OP_OVERLAPS = 1 << 13  # its local buffer lies in its window, so it must be staged
    OP_STAGED = 1 << 14  # `local` points into `copy`
    OP_URGENT = 1 << 15  # a frame that overtakes the queued ops, and has no response
    OP_STREAM = 1 << 16  # a send or receive on the byte stream, which has no message bounds
    OP_STARTED = 1 << 17  # it has begun to move data, or its first step has
    OP_LAST_FRAGMENT = 1 << 18  # its end is also the end of its parent
    OP_FOR_PEER = 1 << 19  # a fence that the peer asked for with FRAME_FENCE_PEER
    OP_AWAITS_ACK = 1 << 20  # the peer has the write's bytes; only its response is due
    OP_OFFLOADED = 1 << 21  # the transport moves it in the background
    OP_CLOSE_FLUSH = 1 << 22  # the last round trip before a close
    OP_DEVICE_RMA = 1 << 23  # our own device copies it, through CUDA IPC
    OP_FOLLOWS_STREAM = 1 << 24  # it is, or comes after, a fence on the window's stream
    OP_SNAPSHOT = 1 << 25  # a read that was sent with FRAME_SNAPSHOT
    OP_SOURCE_IN_USE = 1 << 26  # the peer or the stripes may still read the caller's buffer
    OP_STEP = 1 << 27  # a step of the chain that is its parent
    OP_RUNS_CODE = 1 << 28  # it, or one of its steps, calls a user's kernel
    OP_PART = 1 << 29  # a part of its parent, from element `moved` on
    OP_CHARGED = 1 << 30  # it counts in the endpoint's `peer_bytes`

# An op's call of a kernel.
cdef struct Invocation:
    Call call
    uint64_t arguments[SKIFF_MAX_PARAMETERS]
    uint64_t window_ids[SKIFF_MAX_PARAMETERS]  # the RemoteWindow id of each pointer argument, or 0
    uint64_t* produced  # where a read stores how many elements it got, or NULL

# The blocks of an op that stands for many of a batch's transfers. The runs of the batch share it,
# under the endpoint's lock. See window/vectored.pyx.
cdef struct Vectored:
    int references  # atomic
    Layout* local
    Layout* remote  # in the peer's offsets, from the first window's
    Layout* direct  # the same in a direct path's addresses; NULL until one is taken
    size_t window_count
    RemoteWindow** windows  # in the order of the segments, so one may come twice
    uint64_t* window_ids
    uint64_t checked_at  # the endpoint's `windows.remotes_closed` when they were last all open

# A transfer, or a frame that must keep its place among transfers. It is skiff.h's request.
cdef struct Op:
    Op* next
    Endpoint* endpoint
    int references  # atomic
    int done  # reported; a cancelled op is done while it is still in flight
    int result
    Report report
    unsigned kind  # a skiff_kind or a FRAME_* value
    unsigned flags
    unsigned op  # a skiff_op, or the `op` field of a frame
    unsigned type  # the window's element type
    unsigned local_type  # the buffer's, if it is converted or has a kernel; otherwise 0
    unsigned path  # a SKIFF_PATH_* value
    unsigned coalesced  # how many later writes share it; `sequence` and `tx_end` are the last's
    unsigned tag_count  # of itself or of its whole chain, until the peer is known to have room
    uint64_t tag
    uint64_t window_id  # a RemoteWindow's id, or 0 to go by `offset` alone
    uint64_t offset
    Span local
    Span remote  # on a direct path `base` is the mapping, or the offset within the window
    uint64_t moved  # bytes so far
    uint64_t sequence  # it ends only once this request has had its response
    uint64_t tx_end  # it ends only once `tx.flushed` has reached this
    uint64_t offload_end  # it ends only once `offload.landed` has reached this
    skiff_scalar operand  # a scale, a signal's value or an atomic's operand
    skiff_scalar expected  # for compare-and-swap
    void* cookie
    RemoteWindow* target
    Window* window  # one of ours, for a frame about it; held
    Op* parent  # a fragment's message, a step's chain, or the op that this one precedes
    void* stream  # the stream of a local buffer on a device
    void* event  # recorded on that stream; the op starts after it
    Kernel* kernel  # held
    CachedRange* cached  # held; the local buffer lies in it, and the link has it registered
    Invocation* invocation
    Vectored* vectored  # referenced; it owns the layouts of `local` and `remote`
    char* ext  # a header extension, for the kinds that build their own
    size_t ext_size
    char* reason  # for its failure
    char* copy  # stands in for the caller's buffer, so that cancelling can give that back

# A FIFO of ops. `tail` means nothing while `head` is NULL.
cdef struct Queue:
    Op* head
    Op* tail

# What the thread that is making progress may wait for. See blocking.pyx.
cdef enum ProgressMode:
    NON_BLOCKING  # nothing
    MAY_WAIT  # a device's copy
    MAY_BLOCK  # anything, such as a kernel

# Why a pass of progress has stalled.
cdef enum:
    NEEDS_BLOCKING = 1  # the work needs a thread that may wait or block
    NEEDS_RETRY = 2  # no event will say when it can go on

# An endpoint passes through these in order, by endpoint_advance. It never goes back, and skips only
# ENDPOINT_OPEN, if it ends while connecting. check_invariants in locks.pyx asserts what each
# implies.
cdef enum EndpointState:
    ENDPOINT_CONNECTING  # the handshake is under way, and nothing can be posted
    ENDPOINT_OPEN  # it has a link, and its progress thread serves it
    ENDPOINT_ENDED  # closed or failed: its ops have ended, and callers' buffers are left alone
    ENDPOINT_RETIRED  # its progress thread closes the link once no pool thread uses it
    ENDPOINT_RELEASED  # the link is closed, and neither it nor the peer holds any of our windows

# The ops that have not started, and those whose end the program has yet to collect.
cdef struct Ops:
    Queue queue  # not started
    Queue completions  # for skiff_poll
    int posted  # ops that count against `queue_depth`
    int queue_depth
    int silent_error  # the first errno value of a silent op since the last fence
    int unseen_failures  # failed requests whose result the program has not read; atomic
    uint64_t failed  # a counter

# The pass of progress that is under way. See blocking.pyx.
cdef struct ProgressPass:
    ProgressMode mode
    bint more  # it stopped with work left
    unsigned stalls  # NEEDS_*, since it began
    bint is_blocking  # the blocking thread is at work without the lock
    int pool_threads  # the blocking thread and stripe threads, which keep the link from closing

# The endpoints that a progress thread has been asked to look at.
cdef struct RunQueue:
    pthread_mutex_t lock
    Endpoint* woken  # a list, through `wakeup.next_woken`
    bint sleeping  # the thread must be woken through `event_fd`
    int event_fd

# What other threads tell the progress thread and the control thread. See wakeup.pyx.
cdef struct Wakeup:
    RunQueue* queue  # its progress thread's
    Endpoint* next_woken  # under that queue's lock
    int listed  # its progress thread has it, or is about to; atomic
    int waited  # something has waited for the peer since the last probe; atomic
    int peer_active  # an offloaded transfer has landed since then, so the peer is alive; atomic

include "../pipeline/state.pxi"
include "../batch/state.pxi"
include "../link/state.pxi"
include "../window/state.pxi"
include "../initiator/state.pxi"
include "../target/state.pxi"
include "../progress/state.pxi"
include "../submit/state.pxi"
include "../api/state.pxi"
include "../connection/state.pxi"

# One side of a connection. Any folder may read any part. Only the folder that declares a part
# writes it, and `make lint` checks that. locks.pxd says which lock a field needs.
cdef struct Endpoint:
    pthread_mutex_t lock
    int contenders  # threads that wait for the lock; atomic
    int references  # atomic
    int state  # an EndpointState; written with the lock, and atomic
    int error  # an errno value from ENDPOINT_ENDED on; written with the lock, and atomic
    int hangup  # the errno value that the next pass of progress is to end it with; atomic
    unsigned generation  # of forks, so that a child can refuse an inherited handle
    bint connected  # it is open, or has been
    bint changed  # wake the wait queue on unlocking
    skiff_settings* settings
    WaitQueue waitq
    Ops ops
    ProgressPass run
    Wakeup wakeup
    Releases releases
    Failure* enqueued_failure  # atomic
    int has_enqueued  # it, or a window of its own, has had an enqueued call; atomic
    int64_t peer_bytes  # bytes that the peer's frames have made us keep; atomic
    int64_t max_peer_bytes  # the peer_memory setting
    skiff_counters counters  # only those of our own transfers; see counters.pyx

    EndpointLink link
    Tx tx
    Rx rx
    EndpointWindows windows
    Initiator initiator
    EnqueuedTransfers enqueued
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
    char reason[REASON_TEXT]  # the text for `error`

# Accepts endpoints, and owns windows that all of them share.
cdef struct Listener:
    pthread_mutex_t lock
    int references  # atomic
    unsigned generation
    skiff_settings* settings
    int closed
    bint deferred  # SKIFF_DEFER_ACCEPT
    bint is_worker_listener  # it is a daemon worker's, so nobody calls skiff_accept
    uint32_t backlog
    Endpoint* first  # its endpoints by arrival, so the accepted ones come first
    Endpoint* last
    Endpoint* first_waiting  # the first that has not been accepted
    uint32_t waiting  # how many have not
    int acceptors  # threads in skiff_accept
    Endpoint* last_notifier  # whose peer last notified one of its windows; atomic
    int window_waiters  # threads that wait for such a notification; atomic
    WindowTable windows
    Releases releases
    uint64_t next_offset  # for the next window
    int64_t remote_allocated  # bytes that peers have allocated; atomic
    int64_t freeing_bytes  # those of them that go once every peer has released them; atomic
    int being_freed  # how many windows that is; atomic
    WaitQueue waitq
    Connection* connection  # its socket; under the control lock
    char address[ADDRESS_TEXT]
    uint64_t socket_file[2]  # the device and inode of the file that closing removes, or zeros
    skiff_counters ended_counters  # the sums of the endpoints that have ended; atomic
    skiff_counters reported  # the sums that were last given out
    uint64_t total_peers
    uint64_t turned_away  # connections that ended during the handshake; atomic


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
