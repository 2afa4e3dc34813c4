# The engine's objects. docs/architecture.md tells how they work together.
#
# Locks are taken in this order: control, listener, endpoint, then any of the small ones.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from pyx.base.keyfile cimport KEY_LENGTH
from pyx.engine.core.handshake_wire cimport MAX_REFUSALS, TRANSPORT_NAME
from pyx.engine.core.wire cimport (
    ADDRESS_TEXT, KERNEL_SLOTS, WORKSPACE_TEXT, Announcement, Call, Frame, Loan,
)
from pyx.fused.kernels.kernel cimport Kernel
from pyx.fused.ops.spans cimport Fusion
from pyx.includes.api cimport (
    SKIFF_MAX_GREETING, SKIFF_MAX_PARAMETERS, skiff_callback, skiff_counters, skiff_scalar,
    skiff_settings,
)
from pyx.includes.linux cimport pthread_mutex_t
from pyx.memory.backing cimport Backing
from pyx.memory.device_queue cimport Lane
from pyx.memory.host cimport Allocation
from pyx.memory.memory_ops cimport Address, Device, Grid, Share, Value
from pyx.memory.span cimport Span
from transports.contract cimport skiff_region, skiff_transport

cdef enum:
    REASON_TEXT = 1536
    PUMP_BUDGET = 2 << 20  # bytes each way before the endpoint's lock is offered to others
    INLINE_BUDGET = 64 << 10  # bytes that a post moves itself
    PIECE = 128 << 10  # what stays in cache between arriving and being applied

# What initiator and target both know of a window.
cdef struct Extent:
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
    Extent* entries[BLOCK_ENTRIES]

# See sorted.pyx.
cdef struct Sorted:
    Block** blocks
    size_t count
    size_t cursor  # the block that was last asked for by index...
    size_t before_cursor  # ...and how many entries come before it

cdef struct Catalog:
    Sorted by_offset
    Sorted by_name
    size_t count

# What closing a window, or its owner, waits for. Both are atomic. See release.pyx.
cdef struct Holdings:
    int unreleased  # windows
    int64_t due  # in ms: when the peers of ended endpoints count as frozen

cdef struct Watcher:
    Watcher* next
    skiff_callback callback
    void* context
    unsigned flags
    Endpoint* endpoint
    Listener* listener

# Wakes sleeping threads and calls watchers.
cdef struct Bell:
    int rings
    int sleepers
    unsigned state
    pthread_mutex_t lock
    Watcher* watchers

cdef struct Window:
    Extent extent
    skiff_region region
    Address start
    Backing backing  # see claims.pyx
    void* stream  # SKIFF_NO_STREAM for host memory too
    bint shared
    Share share
    char* why_unshared
    bint allotted  # a peer allocated it; these two under the listener's lock
    const Endpoint* tenant  # it closes when this ends
    unsigned generation
    int references  # the handle, and one for all holds together
    int holds  # each peer that may touch the memory; at 0 the memory is released
    int withdrawn
    Holdings holdings
    int revoked  # the target refuses it
    int64_t notifications
    void* guards  # these two are lock_server.pyx's
    bint locked
    Endpoint* endpoint  # the owner is one of these two
    Listener* listener
    Allocation* allocation
    Announcement* announcement
    size_t announcement_size
    void (*release)(void* context) noexcept nogil
    void* context

cdef struct Remote:
    Extent extent
    uint64_t id
    char* mapped
    uint64_t native
    size_t burden
    bint native_refused
    bint has_stream
    bint needs_lock
    bint is_ours  # the peer is this process, and has it at `our_address`
    char* our_address
    const Share* share  # NULL once it has failed to open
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
    OP_ENTRUSTED = 1 << 20  # the peer has the write's bytes, and only its word is missing
    OP_BACKGROUND = 1 << 21  # the link moves it by itself
    OP_FAREWELL = 1 << 22
    OP_HAULED = 1 << 23  # a direct transfer that a device makes
    OP_FOLLOWS_STREAM = 1 << 24  # a fence has waited for the window's stream; or is that fence
    OP_SNAPSHOT = 1 << 25
    OP_LENT = 1 << 26  # the peer, or the stripes, read the caller's buffer in their own time
    OP_STEP = 1 << 27  # of the chain that is its parent
    OP_RUNS_CODE = 1 << 28
    OP_PART = 1 << 29  # of its parent, from element `moved` on
    OP_OWED = 1 << 30  # to the peer, so it counts in the endpoint's `burden`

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
    unsigned joined  # so many later writes, of which `sequence` and `mark` are the last one's
    uint64_t window_id
    uint64_t offset
    Span local
    Span remote  # on a direct path `base` is the mapping, or the offset within the window
    uint64_t moved
    uint64_t sequence  # ends once the peer has answered this request...
    uint64_t mark  # ...and this many bytes have left...
    uint64_t native_mark  # ...and this many have landed by native access
    skiff_scalar operand
    skiff_scalar expected
    void* cookie
    Remote* target
    Window* window  # held
    Op* parent  # a fragment's message, a step's chain, or the op that this goes ahead of
    void* stream  # of a local buffer on a device...
    void* gate  # ...and how far that must get before the op starts
    Kernel* kernel  # held
    Invocation* invocation
    char* extra  # for the kinds that make their own
    size_t extra_size
    char* reason  # for its failure
    char* copy  # stands in for the caller's buffer, so that cancelling can give that back

cdef struct Queue:
    Op* head
    Op* tail

# A request as the target runs it, when it needs a device, a kernel or the stripes.
cdef struct Task:
    Span span
    bint overlaps  # with itself, which a striped write does not
    bint solitary  # its kernel may write elsewhere too, so its pieces take turns
    bint plain  # a copy, so that `fusion` means nothing
    Fusion fusion  # with a kernel only its types count
    Device* device
    Kernel* kernel  # held
    Value values[SKIFF_MAX_PARAMETERS]
    Grid grid
    Window* windows[SKIFF_MAX_PARAMETERS]  # held; the first is the span's
    int window_count
    const int* given_up  # its endpoint's error
    const Loan* loan
    Span lent
    char* extra  # holds the patterns

# A payload on its way over the stripes. See stripes.pyx.
cdef struct Striping:
    Endpoint* endpoint
    bint active
    bint sending
    bint is_callers  # the span is, and not a window
    bint lends  # the link may keep the span's pages
    Span span
    bint plain  # the link can reach it as it lies, if it is the host's
    uint64_t length
    const Task* task  # NULL unless it is a write that arrives
    int hands
    int waiting  # those of them that wait for their stripe; atomic, as is `moved`
    uint64_t moved
    int touching
    int untouchable
    int stopped  # the endpoint has ended
    int error
    char* reason

# A reply that carries more than an acknowledgement.
cdef struct Answer:
    Answer* next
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
    size_t burden
    Task* task  # from `position` on it has parts still to make, each in the lane's room
    Lane* lane
    uint64_t position
    bint has_part
    char* reason

# Unread bytes of a message; they follow the struct.
cdef struct Chunk:
    Chunk* next
    uint64_t remaining  # of the message, from this chunk's start
    uint64_t length
    uint64_t filled
    uint64_t taken
    bint prepaid  # its credit has been returned already

cdef struct Buffer:
    char* data
    size_t capacity
    size_t start
    size_t end

cdef struct Outflow:
    Buffer buffer
    Span payload  # follows the buffer on the link
    uint64_t position
    unsigned payload_flags
    Lane* lane  # a device's payload is in its room, from `staged_from` to `staged_to`
    uint64_t staged_from
    uint64_t staged_to
    Striping striping
    bint urgent
    bint blocked
    bint our_turn
    uint64_t accepted
    uint64_t flushed
    int unanswered_flushes

# Transfers that the link moves in the background.
cdef struct Native:
    uint64_t started  # these three count bytes
    uint64_t submitted
    uint64_t landed
    int reads
    int copied_reads
    bint could_overtake  # a message or an announcement has left since the last request
    uint64_t after_byte  # on an ordered link, the next may start once this byte has left...
    uint64_t after_request  # ...and this request has been answered

cdef struct Inflow:
    Buffer buffer  # unused when the transport has `view`
    Buffer spare
    const char* bytes
    size_t available
    size_t consumed
    bint dry

cdef enum Stage:
    AT_HEADER
    AT_EXTRA
    AT_TASK  # these three are for some frames only, and each leads on to AT_BODY
    AT_PIECES
    AT_STRIPES
    AT_BODY

# The frame that is coming in.
cdef struct Arrival:
    Stage stage
    Frame frame
    char* extra
    uint64_t length  # of the body
    uint64_t position
    Span target
    Window* window
    int error
    char* reason
    skiff_scalar total
    char* snapshot
    uint64_t snapshot_length
    Op* answered
    bint after_failure
    Task* task
    Lane* lane
    uint64_t received  # from `position` to here it is in the lane's room
    bint has_replied  # to earlier requests, ahead of a task that may take long
    bint unfinished  # the last request's work may still be queued on the lane
    void* followed  # the stream that it waited for
    Striping striping

# Which kernel the peer has in each slot.
cdef struct Slots:
    uint64_t serials[KERNEL_SLOTS]
    uint64_t used_at[KERNEL_SLOTS]
    uint64_t clock

# What the thread that is pumping may wait for. See runner.pyx.
cdef enum Pumper:
    HURRIED
    PATIENT
    RUNNER

cdef enum:
    NEEDS_PATIENCE = 1
    NEEDS_TIME = 2

cdef struct Mailbox:
    Queue sends
    Queue receives
    Chunk* head
    Chunk* tail
    uint64_t credit
    uint64_t fragment_limit
    uint64_t capacity
    uint64_t charged  # credit that the peer has spent and not got back
    uint64_t owed
    uint64_t confirmed_by  # the request whose answer shows that the last message has arrived

# See lapse.pyx.
cdef struct Lapse:
    double left_at
    double returned_at
    int streak
    int joins  # since `left_at`. They are calls too, but too short to read the clock in
    int doubts
    int looks  # the worker's, that have found this lapse going on
    bint wanted  # as soon as the worker lets go
    int polled  # by a caller, since the worker last looked
    int watched  # on its worker's list of lapsed endpoints
    int ended  # the worker has taken over, and has yet to judge
    Endpoint* next

# See rest.pyx. The counts are of bytes that have passed either way.
cdef struct Rest:
    uint64_t trimmed_at
    bint retrying
    uint64_t traffic  # these three are atomic
    int watched
    int due
    uint64_t seen  # these two are the control thread's
    double quiet

# See lock_client.pyx and lock_server.pyx.
cdef struct Locking:
    bint in_use  # one of the peer's windows has needed a lock
    uint64_t asked  # these two number our requests
    uint64_t granted
    void* peers  # the peer's request
    int unseen  # FRAME_LOCKING that the peer has yet to answer

# See stripe_setup.pyx.
cdef enum:
    STRIPES_SETTLED
    STRIPES_POSSIBLE
    STRIPES_WANTED
    STRIPES_DIALLING
    STRIPES_LATE  # payloads go without them meanwhile

cdef struct Greeting:
    size_t length
    char data[SKIFF_MAX_GREETING]

cdef struct Endpoint:
    pthread_mutex_t lock
    int contenders
    int references
    unsigned generation
    int error  # an errno value once it has ended
    int hangup  # the control thread's verdict, which the next pump turns into `error`
    bint connected
    bint encrypted
    bint broken  # its link has, and the last frames are being taken in
    bint changed  # ring the bell on unlocking
    bint more  # a pump stopped with work left
    bint instant  # these three are the transport's traits
    bint driven
    bint ordered
    const skiff_transport* transport
    void* link
    int stripes
    int stripe_state
    const skiff_transport* stripe_transport
    bint gpu_direct
    skiff_settings* settings

    # As initiator
    Queue queue
    Queue in_flight
    Queue peer_fences
    Queue completions
    uint64_t requests_sent
    uint64_t requests_answered
    int reads_in_flight
    bint read_is_alone  # the last of those has FRAME_ALONE
    uint64_t layouts_asked  # bytes that the peer may still be keeping for those reads
    bint unconfirmed  # a message has left since the last request
    int posted
    int queue_depth
    int silent_error
    int unseen_failures  # of requests that the program holds
    unsigned exit_state  # exit.pyx's; 0 until exit has begun
    int farewells
    Native native
    Catalog remotes
    Sorted remotes_by_id
    uint64_t remote_ids
    uint64_t snapshots_asked
    Slots* slots
    Address depot  # see haul.pyx
    bint has_lent  # see loans.pyx
    void* chains_left  # at the peer
    uint64_t chain_ids
    uint64_t chains_sent  # the last id to have left
    Locking locks

    # As target
    Catalog windows  # each holds its window
    size_t listener_windows  # how many of those are the listener's
    Holdings holdings
    uint64_t next_offset
    Arrival arrival
    Answer* first_answer
    Answer* last_answer
    uint64_t requests_applied
    uint64_t requests_acknowledged
    int answer_count
    uint64_t peer_fences_due
    uint64_t snapshots_held
    int64_t burden  # bytes that the peer's frames have made us keep; atomic
    int64_t most_burden
    Kernel** kernels  # by slot
    void* residents  # the chains that the peer has left here
    int answers_withheld  # until so many of those have started, or ended
    bint exposed  # the peer, or the link, can reach our windows without us
    int released

    Outflow outflow
    Inflow inflow
    Mailbox mailbox
    skiff_counters counters

    # Who makes progress
    int drivers
    Pumper pumper
    unsigned stalls  # NEEDS_*, since the last pump began
    bint has_runner
    bint runner_is_away
    int helpers  # the runner and the stripes' threads, which use the link without the lock
    int listed  # on its worker's list
    unsigned armed
    uint32_t polled_events
    int unpolled_pumps  # that took something in since those became none
    int link_descriptor
    double spin_time
    double active_at
    double drain_until
    void* worker
    Endpoint* next_listed
    Lapse lapse
    Rest rest
    bint retired
    Bell bell
    int waiting_watchers, strict_watchers
    int expecting  # something waits for the peer now...
    int waited  # ...or has since the last probe
    int served_unasked  # native access has landed since then, so the peer's silence is harmless
    int descriptor
    bint descriptor_raised
    Watcher descriptor_watcher

    void* connection  # under the control lock
    Listener* listener  # the rest of this group under the listener's lock
    Endpoint* previous
    Endpoint* next
    bint accepted
    bint detached
    Endpoint* next_closing
    Endpoint* older  # these two are exit.pyx's
    Endpoint** link_to_it

    Greeting greeting
    char transport_name[TRANSPORT_NAME]
    char peer_address[ADDRESS_TEXT]
    char workspace[WORKSPACE_TEXT]
    int parted  # the daemon has answered...
    char parting[256]  # ...and this is why it ended us
    char reason[REASON_TEXT]
    char refused[MAX_REFUSALS]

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
    Catalog windows
    Holdings holdings
    uint64_t next_offset
    int64_t allotted  # bytes that peers have allocated...
    int64_t leaving  # ...and of those, the ones that go once every peer has let go
    int being_freed
    Bell bell
    void* connection
    char address[ADDRESS_TEXT]
    uint64_t socket_file[2]  # the device and inode of the file that closing removes, or zeros
    skiff_counters departed  # the sums of the endpoints that have ended; atomic
    skiff_counters reported  # the sums that were last given out
    uint64_t total_peers
    uint64_t turned_away  # atomic

# What a listener or a connect was given.
cdef struct Terms:
    skiff_settings* settings
    Greeting greeting
    unsigned char key[KEY_LENGTH]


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
