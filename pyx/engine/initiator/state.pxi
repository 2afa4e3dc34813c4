# The initiator's parts of an endpoint, all under its lock. core/types.pxd includes this file.

# Which kernel the peer has in each slot.
cdef struct Slots:
    uint64_t serials[KERNEL_SLOTS]
    uint64_t used_at[KERNEL_SLOTS]  # by `clock`, which counts calls; 0 if the slot is free
    uint64_t clock

cdef struct ChainStep:
    Op prepared  # for a forward, the op as the peer will post it
    BatchPlan* plan  # referenced; NULL unless the step is a batch
    StepSpec spec
    uint64_t own_window  # the id of the peer's window at spec.own_offset

# skiff.h's chain. The fields from `next_triggered` on are used once it is installed at the peer.
cdef struct Chain:
    Endpoint* endpoint
    ChainStep* steps
    int count
    Chain* next_triggered
    uint64_t id  # 0 until it is installed
    uint64_t runs
    bint ended
    int error
    char* reason

cdef struct Initiator:
    Queue in_flight  # ops that have started, oldest first
    Queue peer_fences  # SKIFF_FENCE_PEER ops that await FRAME_PEER_FENCED
    uint64_t requests_sent
    uint64_t requests_confirmed
    int reads_in_flight  # not counting snapshots
    bint read_blocks_queue  # even reads must wait: the last is zero-copy, or installs a chain
    uint64_t layout_bytes  # of those reads' layouts, which the peer may still be keeping
    uint64_t snapshot_bytes  # of the snapshot reads in flight
    bint needs_round_trip  # the next fence does: a message or a cancel followed the last request
    uint64_t fences_for_peer  # that have ended, and that the target must report
    int close_flushes_ended
    uint64_t tags_sent
    uint64_t tags_taken  # those that the peer has read, as far as we know
    Slots* slots
    Address device_bounce  # for fused writes from the host; see rma_device.pyx
    Queue deferred_releases  # of CUDA windows that are still mapped; see ipc_window.pyx
    bint is_unmapping  # a pool thread is seeing to those
    Chain* triggered  # installed at the peer
    uint64_t chain_ids  # the last id given out
    uint64_t chains_sent  # the last id sent to the peer
    uint64_t locks_requested  # the number of our last request for a window lock
    uint64_t locks_granted

# A write, a read or a batch on one of the program's CUDA streams.
cdef struct EnqueuedTransfer:
    Enqueued call
    EnqueuedTransfer* next
    EnqueuedTransfer* previous
    Endpoint* endpoint  # held
    BatchPlan* plan  # referenced
    uint64_t number  # from 1, in the order of the calls; 0 unless it is in one of the lists
    size_t copied_steps  # the plan's first steps, which the stream itself carries out
    uint64_t tag_count
    double timeout
    void (*release)(void* context) noexcept nogil
    void* context

cdef struct EnqueuedList:
    EnqueuedTransfer* first
    EnqueuedTransfer* last

cdef struct EnqueuedTransfers:
    EnqueuedList pending  # until they have ended
    EnqueuedList captured  # until their graphs are gone
    uint64_t count  # the last number given out
    uint64_t pending_tags

# Transfers that the link moves in the background.
cdef struct Offload:
    uint64_t requests  # calls of the transport's `start`
    uint64_t started  # bytes given to the transport
    uint64_t submitted  # bytes that it has been told to send
    uint64_t landed  # bytes that are remotely complete
    Extent reach  # of the local buffer of the transfer that is starting
    int reads  # in flight
    int copied_reads  # those that use a bounce buffer
    bint could_overtake  # a message or an announcement was sent since the last request
    uint64_t after_byte  # on an ordered link, the next transfer waits until this byte is sent
    uint64_t after_request  # and until this request is confirmed

# Part of a message that no receive has taken yet. Its bytes follow the struct.
cdef struct Chunk:
    Chunk* next
    uint64_t remaining  # of the message, from this chunk's start
    uint64_t length
    uint64_t filled  # bytes that have arrived
    uint64_t taken  # bytes that have been delivered
    bint prepaid  # its credit has been returned already

cdef struct Mailbox:
    Queue sends  # that wait for credit
    Queue receives
    Chunk* head
    Chunk* tail
    uint64_t credit  # bytes that we may still send
    uint64_t fragment_limit
    uint64_t capacity  # of our message buffer
    uint64_t charged  # credit that the peer has spent and not got back
    uint64_t owed  # the part of that which we can now return
    uint64_t sent  # messages
    uint64_t received  # messages
    uint64_t confirming_request  # its response shows that the last message has arrived
