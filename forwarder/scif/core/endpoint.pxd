from libc.stdint cimport uint8_t, uint64_t

from forwarder.scif.base.ports cimport Port
from forwarder.scif.base.readiness cimport Readiness
from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.stream cimport Wire
from forwarder.scif.memory.pages cimport Pages
from forwarder.scif.request cimport SEND, Order
from pyx.includes.api cimport (
    skiff_endpoint, skiff_listener, skiff_request, skiff_settings, skiff_watcher, skiff_window,
)
from pyx.includes.linux cimport pthread_mutex_t, pthread_rwlock_t


# Who carries out the calls.
cdef enum Way:
    DIRECT
    FORWARDED  # a gateway
    RELAYED    # the process that opened it

cdef enum Phase:
    UNBOUND
    BOUND
    LISTENING
    CONNECTING  # a blocking connect is under way
    STARTED     # a non-blocking connect has yet to report its result
    CONNECTED
    CLOSED

cdef enum:
    MARK_SLOTS = 16
    STAGING_SIZE = 1 << 20

cdef struct Window:
    uint64_t offset, length
    int protection
    Pages* pages
    skiff_window** handles  # the engine has a window for each piece; NULL ends the list

# Pages with offsets, but no window of ours: the peer still maps them, or the owner has the window.
cdef struct Claim:
    Claim* next
    uint64_t offset, length
    Pages* pages

cdef struct Mark:
    int number              # 0 in a free slot
    skiff_request* posted   # NULL if its transfers had already finished

cdef struct Staging:
    pthread_mutex_t lock
    char* memory
    uint64_t used
    bint awaits_reads  # a posted read may yet change what is to be copied

# A window into which the gateway writes the poll events of its endpoint.
cdef struct Board:
    uint8_t events
    int references

cdef struct Forwarding:
    Forwarding* sibling
    pthread_mutex_t showing  # for the board
    Board* board
    skiff_window* board_window
    bint lost  # the gateway is
    bint drained  # the windows have been pulled since the card hung up

    pthread_mutex_t turn  # one order and its reply at a time; for the rest too
    Shadow* shadows
    uint64_t shadowed  # bytes
    bint ticking
    int idle_ticks, stirs
    double interval
    Wire wire

cdef struct Endpoint:
    int references
    Way way
    Readiness readiness       # a relayed endpoint has only the inode
    skiff_settings* settings  # NULL in an accepted or a relayed endpoint
    Endpoint* next            # these two under the table's lock
    bint leaving

    pthread_mutex_t lock  # for this group and the marks; never held while waiting
    Phase phase
    Port port
    skiff_listener* listener
    skiff_endpoint* link
    skiff_watcher* watcher

    # Once `linked` is set, `link` stays until the last reference goes.
    bint linked, ended
    bint instant  # its transfers need no system call
    uint64_t key[2]  # lets the peer map our windows; its own differs in the lowest bit

    pthread_mutex_t registering   # held for the whole of a change to the windows or the claims
    pthread_rwlock_t window_lock  # held to read while a call uses a window's memory
    Window* windows               # by rising offset
    size_t window_count
    Claim* claims
    bint peer_signals  # a fence on the peer's transfers may yet store into a window

    bint left_exposed  # a lost peer may still reach memory of the program's

    Staging staging
    Mark marks[MARK_SLOTS]
    int last_mark

    pthread_mutex_t sending, receiving  # the turns, held for a whole call of any process

    bint interrupted  # a connect to `target` has given EINTR, and goes on there
    uint64_t target

    # When another process carries out the calls
    bint dialling
    uint64_t owner  # its keeper
    Forwarding* forwarding


cdef inline pthread_mutex_t* turn_for(Endpoint* endpoint, const Order* order) noexcept nogil:
    return &endpoint.sending if order.verb == SEND else &endpoint.receiving


# NULL when out of memory. The caller has the only reference.
cdef extern Endpoint* endpoint_new(Way way) noexcept nogil
cdef extern void endpoint_release(Endpoint* endpoint) noexcept nogil
cdef extern void release_board(void* board) noexcept nogil
# SCIF's state check: ECONNRESET, ENOTCONN or ENODEV.
cdef extern int check_connected(Endpoint* endpoint) noexcept nogil
# It returns the engine's errors.
cdef extern int run_fence(Endpoint* endpoint, int kind, int flags) noexcept nogil
