# A group, and the messages between its ranks. See docs/internals/groups.md.
from libc.stdint cimport int32_t, uint32_t, uint64_t

from pyx.includes.api cimport (
    skiff_endpoint, skiff_listener, skiff_request, skiff_settings, skiff_watcher, skiff_window,
)
from pyx.includes.group_api cimport skiff_collective
from pyx.includes.linux cimport pthread_mutex_t

cdef enum:
    NUMERIC_ADDRESS = 80
    CONTROL_TEXT = 496
    MAX_EAGER = 256 << 10  # the data in one message of recursive doubling
    MAX_MESSAGE = MAX_EAGER + 128  # such a message
    MAX_PARTNERS = 17

cdef enum Purpose:
    FOR_COLLECTIVES, FOR_PROGRAM, FOR_CONTROL

cdef struct Identity:  # the private data of a connection request
    char magic[16]
    uint64_t job  # 0 if no launcher names it
    uint64_t unique_id  # for control: the job's hash at a derived port, and 0 at a given one
    uint32_t rank, size, purpose
    uint32_t nonce  # tells a second connection from a second process

cdef enum ControlKind:
    ACCEPT = 1  # in the bootstrap, the text is where to listen and `calls` the unique id
    LISTENING   # the text is the address
    READY       # every rank's address follows
    REJECT
    ABORT       # collectives after the first `calls` fail, for the reason in the text
    LEAVE       # an abort, after which the connection may end

cdef struct ControlMessage:
    uint32_t kind
    int32_t code
    uint64_t calls
    char text[CONTROL_TEXT]

cdef struct Connection:
    skiff_endpoint* open
    skiff_endpoint* pending  # until the other side has accepted or rejected it
    skiff_watcher* watcher

cdef struct ShmChannel:
    void* buffer  # NULL if messages go through the endpoint
    skiff_window* window
    uint64_t their_offset  # 0 until it is known
    uint32_t sent, received

cdef struct Member:
    Group* group
    ShmChannel channel
    Connection connections[3]  # by purpose. Control connections join rank 0 to each of the others
    int has_event  # the connection thread has yet to look at them
    bint has_left
    ControlMessage* unreachable  # why connecting has failed
    # During a large collective
    Member* next_registered
    skiff_window* window
    uint64_t their_offset  # 0 until it is known
    unsigned acks_due

cdef struct Reservation:  # see bootstrap/reservation.pyx
    Reservation* next
    unsigned long name
    unsigned generation
    int socket, groups

cdef struct Group:
    uint32_t rank, size
    unsigned generation
    uint64_t job  # 0 if no launcher names it
    uint64_t unique_id  # random, from rank 0
    uint32_t nonce  # random, for each rank
    Reservation* reservation  # rank 0's
    skiff_settings* settings
    skiff_settings* control_settings
    int (*interrupted)(void* context) noexcept nogil
    void* context
    skiff_listener* listener
    skiff_watcher* watcher
    char* addresses  # NUMERIC_ADDRESS bytes for each rank, as this one reaches it
    Member* members
    pthread_mutex_t lock  # for connecting and aborting
    int events   # a futex that wakes the connection thread
    int changes  # and one that it wakes callers with
    int has_thread, closing, busy
    uint64_t calls  # that have ended
    uint64_t last_call  # that can succeed
    char abort_reason[CONTROL_TEXT]
    char* messages[2]  # for recursive doubling
    double spin_time
    bint has_partners, has_remote_partner

# How long a caller will wait.
cdef struct Deadline:
    Group* group
    double time

# A collective under way. After its first error every step does nothing.
cdef struct Collective:
    Group* group
    Deadline deadline
    skiff_collective call
    int result
    bint is_mismatch  # the ranks' calls differ, which does not abort the group
    bint needs_windows  # some rank is on another host, or has its data on a device
    uint32_t partner  # of the latest step
    Member* registered  # those with a window on our data
    # Cancelling these may end a connection, which must not happen before the abort says why.
    skiff_request* abandoned[2]


cdef inline skiff_endpoint* control_of(const Group* group, uint32_t rank) noexcept nogil:
    return group.members[rank].connections[<int>FOR_CONTROL].open


cdef inline char* address_of(const Group* group, uint32_t rank) noexcept nogil:
    return group.addresses + rank * NUMERIC_ADDRESS
