from libc.stdint cimport uint8_t, uint64_t

from forwarder.scif.base.ports cimport Port
from forwarder.scif.base.readiness cimport Readiness
from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.stream cimport Stream
from forwarder.scif.memory.pages cimport Pages
from forwarder.scif.request cimport SEND, Request
from pyx.includes.api cimport (
    skiff_endpoint, skiff_listener, skiff_request, skiff_settings, skiff_watcher, skiff_window,
)
from pyx.includes.linux cimport pthread_mutex_t, pthread_rwlock_t


# Where an endpoint's calls run.
cdef enum Route:
    DIRECT   # in this process
    GATEWAY  # at a gateway
    PROXIED  # in the process that opened it

cdef enum State:
    UNBOUND
    BOUND
    LISTENING
    CONNECTING       # a blocking connect is under way
    CONNECT_PENDING  # a non-blocking connect has yet to report its result
    CONNECTED
    CLOSED

cdef enum:
    MARK_SLOTS = 16
    STAGING_SIZE = 1 << 20

cdef struct Window:
    uint64_t offset, length
    int protection
    Pages* pages
    skiff_window** handles  # the engine has a window for each segment; NULL ends the list

# Offsets and pages without a Window here: the peer still maps an unregistered window, or we
# registered it through the fork proxy.
cdef struct Reservation:
    Reservation* next
    uint64_t offset, length
    Pages* pages

# A mark from scif_fence_mark, and its posted fence.
cdef struct Mark:
    int number             # 0 in a free slot
    skiff_request* posted  # NULL if its transfers had already finished

cdef struct Staging:
    pthread_mutex_t lock
    char* memory
    uint64_t used
    bint reads_pending  # a posted read may yet change what is to be copied

# A window into which the gateway writes the poll events of its endpoint.
cdef struct EventWindow:
    uint8_t events
    int references

cdef struct GatewayClient:
    GatewayClient* next
    pthread_mutex_t event_lock  # for the events and `lost`
    EventWindow* event_window
    skiff_window* event_handle
    bint lost     # the link to the gateway has ended
    bint drained  # the windows have been pulled since the card hung up

    pthread_mutex_t rpc_lock  # held for a request and its response; covers the fields below
    Shadow* shadows
    uint64_t shadow_bytes
    bint timer_running
    int idle_ticks, wakeups
    double interval
    Stream stream

cdef struct Endpoint:
    int references
    Route route
    Readiness readiness       # a proxied endpoint has only the inode
    skiff_settings* settings  # NULL in an accepted or a proxied endpoint
    Endpoint* next            # the table's lock covers these two
    bint closing

    pthread_mutex_t lock  # for this group and the marks; never held while waiting
    State state
    Port port
    skiff_listener* listener
    skiff_endpoint* link
    skiff_watcher* watcher

    # Once `connected` is set, `link` stays until the last reference goes.
    bint connected, disconnected
    bint is_shm
    uint64_t key[2]  # lets the peer map our windows; the peer's differs in the lowest bit

    pthread_mutex_t register_lock  # held for a whole change to the windows or reservations
    pthread_rwlock_t window_lock   # held to read while a call uses a window's memory
    Window* windows                # by rising offset
    size_t window_count
    Reservation* reservations
    bint peer_signal_pending  # a fence on the peer's transfers may yet store into a window

    bint still_exposed  # a lost peer may still reach the program's memory

    Staging staging
    Mark marks[MARK_SLOTS]
    int last_mark

    pthread_mutex_t send_lock, recv_lock  # held for a whole call, of any process

    bint interrupted  # a connect to `target` has given EINTR, and is still under way
    uint64_t target

    # For the GATEWAY and PROXIED routes
    bint connecting
    uint64_t owner  # the agent of the process that opened it
    GatewayClient* gateway


cdef inline pthread_mutex_t* message_lock(Endpoint* endpoint, const Request* req) noexcept nogil:
    return &endpoint.send_lock if req.opcode == SEND else &endpoint.recv_lock


# NULL when out of memory. The caller has the only reference.
cdef extern Endpoint* endpoint_new(Route route) noexcept nogil
cdef extern void endpoint_release(Endpoint* endpoint) noexcept nogil
cdef extern void event_window_release(void* event_window) noexcept nogil
# SCIF's state check: ECONNRESET, ENOTCONN or ENODEV.
cdef extern int check_connected(Endpoint* endpoint) noexcept nogil
# Waits for a fence of skiff.h, and returns the engine's errors.
cdef extern int run_fence(Endpoint* endpoint, int kind, int flags) noexcept nogil
