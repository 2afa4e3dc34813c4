# The client of a service, and its messages. See docs/internals/protocol.md.
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from pyx.includes.api cimport SKIFF_MAX_TEXT, skiff_endpoint, skiff_request, skiff_window
from pyx.includes.linux cimport pthread_mutex_t
from pyx.includes.service_api cimport skiff_times, skiff_value

cdef enum:
    CALL = 1
    REPLY = 2
    FORGET = 3
    # A call's flags.
    NEWEST = 1  # it replaces the waiting calls of its function that have this flag
    ALONE = 2  # no other call is close behind it
    # A reply's flags.
    TUPLE = 1
    HAS_WINDOWS = 2
    MAX_INLINE_FIRST = 256 << 10  # for a call or a reply with no other ahead of it

cdef struct Header:
    uint8_t kind, flags
    uint16_t count
    uint32_t detail  # the length of a call's name, or a reply's errno
    uint64_t id
    double times[3]

# Its shape follows, and then its bytes unless they are in a window.
cdef struct ValueHeader:
    uint8_t kind, type, ndim, in_window
    uint32_t unused
    int64_t number

# Memory that the engine is still using. Cancelling its request could end the connection.
cdef struct BusyBuffer:
    BusyBuffer* next
    skiff_request* request
    void* data

cdef struct Result:
    skiff_value value
    void* fetched
    skiff_request* read

# One call, from its posting until it is freed.
cdef struct Reply:
    Reply* next_open
    Reply* next_offered
    Service* service
    uint64_t id
    char* function
    unsigned mode  # CALL_ flags
    double posted, deadline
    skiff_window** windows
    unsigned window_count
    bint is_open  # sent, and neither answered nor abandoned
    bint is_complete  # its status is final
    bint is_refused  # its status is an error from the daemon
    bint waits_for_release  # of its windows, once it is answered
    int status  # with `error`
    char error[SKIFF_MAX_TEXT]
    skiff_times times
    char* message
    Result* results
    unsigned result_count

cdef struct Service:
    skiff_endpoint* endpoint
    bint owns_endpoint
    unsigned generation
    pthread_mutex_t lock  # for the rest, and for its replies
    int references  # the program's, and one for each reply
    # The receive of the next reply. It stays posted after a timeout, so that polling is cheap.
    skiff_request* receive
    char* receive_buffer
    bint is_receiving  # a thread waits for `receive` without the lock
    int changes  # a futex, on which other threads wait for that one
    uint64_t last_id
    Reply* oldest  # of the open calls
    Reply* newest
    Reply* offered  # the newest first
    BusyBuffer* busy_buffers
    BusyBuffer* last_busy_buffer


cdef inline uint64_t padded(uint64_t length) noexcept nogil:
    """Rounds up to 8 bytes, with room for at least one NUL."""
    return length + 8 - length % 8
