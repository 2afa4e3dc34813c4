# The initiator's parts of an endpoint. core/types.pxd includes this file.

# Which kernel the peer has in each slot.
cdef struct Slots:
    uint64_t serials[KERNEL_SLOTS]
    uint64_t used_at[KERNEL_SLOTS]
    uint64_t clock

cdef struct ChainStep:
    Op prepared  # a forward's is as the node will post it
    StepSpec spec
    uint64_t own_window

cdef struct Chain:
    Endpoint* endpoint
    ChainStep* steps
    int count
    Chain* next_triggered
    uint64_t id  # 0 until it is left
    uint64_t runs
    bint ended
    int error
    char* reason

cdef struct Initiator:
    Queue in_flight
    Queue peer_fences
    uint64_t requests_sent
    uint64_t requests_confirmed
    int reads_in_flight
    bint read_is_alone  # the last of those has FRAME_ALONE
    uint64_t layouts_asked  # bytes that the peer may still be keeping for those reads
    uint64_t snapshots_asked
    bint unconfirmed  # a message has left since the last request
    uint64_t fences_for_peer  # that have ended, and that the target must report
    int close_flushes_ended
    Slots* slots
    Address device_bounce  # see rma_device.pyx
    Chain* triggered  # installed at the peer
    uint64_t chain_ids
    uint64_t chains_sent  # the last id to have left
    uint64_t locks_asked  # these two number our requests for a window lock
    uint64_t locks_granted

# Transfers that the link moves in the background.
cdef struct Offload:
    uint64_t requests
    uint64_t started  # these three count bytes
    uint64_t submitted
    uint64_t landed
    int reads
    int copied_reads
    bint could_overtake  # a message or an announcement has left since the last request
    uint64_t after_byte  # on an ordered link, the next may start once this byte has left...
    uint64_t after_request  # ...and this request has been answered

# Unread bytes of a message; they follow the struct.
cdef struct Chunk:
    Chunk* next
    uint64_t remaining  # of the message, from this chunk's start
    uint64_t length
    uint64_t filled
    uint64_t taken
    bint prepaid  # its credit has been returned already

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
    uint64_t sent
    uint64_t received
    uint64_t confirmed_by  # the request whose answer shows that the last message has arrived
