from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.nodes cimport Port
from forwarder.scif.pages cimport Pages
from forwarder.scif.readiness cimport Readiness
from pyx.api cimport (
    skiff_endpoint, skiff_listener, skiff_request, skiff_settings, skiff_watcher, skiff_window,
)
from pyx.linux cimport pthread_mutex_t, pthread_rwlock_t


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

cdef struct Window:
    uint64_t offset, length
    int protection
    Pages* pages
    skiff_window** handles  # the engine has a window for each piece; NULL ends the list

cdef struct Mark:
    int number              # 0 in a free slot
    skiff_request* request  # NULL if its transfers had already finished

cdef struct Endpoint:
    int references
    bint inherited  # through fork
    Readiness readiness
    skiff_settings* settings  # NULL in an accepted endpoint

    pthread_mutex_t lock  # for this group and the marks; never held while waiting
    Phase phase
    Port port
    skiff_listener* listener
    skiff_endpoint* link
    skiff_watcher* watcher

    # Once `linked` is set, `link` stays until the last reference goes.
    bint linked, ended

    pthread_mutex_t registering   # held for the whole of a change to the windows
    pthread_rwlock_t window_lock  # held to read while a call uses a window's memory
    Window* windows               # by rising offset
    size_t window_count
    bint peer_signals  # a fence on the peer's transfers may yet store into a window

    Mark marks[MARK_SLOTS]
    int last_mark

# One call of the interface: it keeps the endpoint alive, and the caller's errno.
cdef struct Call:
    Endpoint* endpoint
    int saved_errno

# On failure errno is set, and the call is over.
cdef extern bint call_begin(Call* call, int epd) noexcept nogil
cdef extern int64_t call_end(Call* call, int64_t result) noexcept nogil

# The caller has the only reference, and must pass it on to endpoint_publish or endpoint_discard.
cdef extern int endpoint_create(Endpoint** endpoint) noexcept nogil  # returns the epd
cdef extern int endpoint_publish(Endpoint* endpoint, int epd) noexcept nogil
cdef extern void endpoint_discard(Endpoint* endpoint, int epd) noexcept nogil
cdef extern Endpoint* endpoint_find(int epd) noexcept nogil
cdef extern void endpoint_release(Endpoint* endpoint) noexcept nogil
# SCIF's state check: ECONNRESET, ENOTCONN or ENODEV.
cdef extern int check_connected(Endpoint* endpoint) noexcept nogil
# Call it once the engine has a listener or a connection, so that it runs before the engine stops.
cdef extern void flush_at_exit() noexcept nogil
