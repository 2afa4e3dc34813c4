# A group, and what its ranks say to each other. See docs/internals/protocol.md.
from libc.stdint cimport int32_t, uint32_t, uint64_t

from pyx.group.reservation cimport Reservation
from pyx.includes.api cimport (
    skiff_endpoint, skiff_listener, skiff_request, skiff_settings, skiff_watcher, skiff_window,
)
from pyx.includes.group_api cimport skiff_collective
from pyx.includes.linux cimport pthread_mutex_t

cdef enum:
    NUMERIC_ADDRESS = 80
    WORD_TEXT = 496
    MAX_CARRIED = 256 << 10  # by the messages in which the ranks agree on a call
    MAX_NOTE = MAX_CARRIED + 128  # such a message
    MAX_PARTNERS = 17

cdef enum Purpose:
    FOR_COLLECTIVES, FOR_PROGRAM, FOR_CONTROL

cdef struct Hello:  # a connection's greeting
    char mark[16]
    uint64_t job   # 0 if no launcher names it
    uint64_t name  # the group's. A control link has the job's at a derived port, 0 at a given one
    uint32_t rank, size, purpose
    uint32_t caller  # tells a second dial from a second process

cdef enum WordKind:
    WELCOME = 1  # to a dial. While forming, the text is where to listen and `calls` the name
    LISTENING    # the text is the address
    FORMED       # every rank's address follows
    REFUSAL
    VERDICT      # collectives after the first `calls` fail, for the reason in the text
    GOODBYE      # a verdict, after which the connection may end

cdef struct Word:
    uint32_t kind
    int32_t code
    uint64_t calls
    char text[WORD_TEXT]

cdef struct Link:
    skiff_endpoint* open
    skiff_endpoint* dialled  # until the other side has answered
    skiff_watcher* watcher

cdef struct Letters:
    void* box  # NULL if the link carries messages instead
    skiff_window* window
    uint64_t their_offset  # 0 until it is known
    uint32_t posted, awaited

cdef struct Member:
    Group* group
    Letters letters
    Link links[3]  # by purpose. Control links join rank 0 to each of the others
    int stirred
    bint has_left
    Word* unreachable  # why a dial has failed
    # During a large collective
    Member* next_met
    skiff_window* window
    uint64_t their_offset  # 0 until it is known
    unsigned receipts_due

cdef struct Group:
    uint32_t rank, size
    unsigned generation
    uint64_t job  # 0 if no launcher names it
    uint64_t name  # drawn by rank 0
    uint32_t caller  # drawn by each rank
    Reservation* reservation  # rank 0's
    skiff_settings* settings
    skiff_settings* control_settings
    int (*interrupted)(void* context) noexcept nogil
    void* context
    skiff_listener* listener
    skiff_watcher* watcher
    char* addresses  # NUMERIC_ADDRESS bytes for each rank, as this one dials it
    Member* members
    pthread_mutex_t lock  # for dials and the verdict
    int stirs    # a futex for the steward
    int changes  # and one for those who wait for it
    int has_steward, closing, busy
    uint64_t calls  # that have ended
    uint64_t last_call  # that can succeed
    char verdict[WORD_TEXT]
    char* notes[2]
    double spin_time
    bint has_met_partners, has_far_partner

# How long a caller will wait.
cdef struct CancelCheck:
    Group* group
    double deadline

# A collective under way. After its first error every step does nothing.
cdef struct Run:
    CancelCheck patience
    skiff_collective call
    int result
    bint quarrelled  # which leaves the group as it was
    bint needs_windows  # some rank is on another host, or has its data on a device
    uint32_t partner  # of the latest step
    Member* met
    # Cancelling these may end a link, which must not happen before the verdict says why.
    skiff_request* abandoned[2]
