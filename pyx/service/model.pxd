# A service's client and its messages. See docs/internals/protocol.md.
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from pyx.includes.api cimport SKIFF_MAX_TEXT, skiff_endpoint, skiff_request, skiff_window
from pyx.includes.linux cimport pthread_mutex_t
from pyx.includes.service_api cimport skiff_times, skiff_value

cdef enum:
    CALL = 1
    REPLY = 2
    FORGET = 3
    NEWEST = 1       # a call's flag
    HAS_WINDOWS = 2  # a reply's
    MOST_INLINE = 64 << 10
    MOST_INLINE_FIRST = 256 << 10  # of a call or a reply with no other ahead of it

cdef struct Header:
    uint8_t kind, flags
    uint16_t count
    uint32_t detail  # the length of a call's name, or a reply's errno
    uint64_t id
    double times[3]

# Its shape follows, and then its bytes unless they are in a window.
cdef struct Item:
    uint8_t kind, type, ndim, in_window
    uint32_t unused
    int64_t number

# Memory that the engine is still using. Cancelling its request could end the connection.
cdef struct Parcel:
    Parcel* next
    skiff_request* request
    void* data

cdef struct Result:
    skiff_value value
    void* fetched
    skiff_request* read

cdef struct Reply:
    Reply* next_open
    Reply* next_offered
    Service* service
    uint64_t id
    char* function
    double posted, deadline
    skiff_window** windows
    unsigned window_count
    bint is_open, is_settled
    int status  # with `error`
    char error[SKIFF_MAX_TEXT]
    skiff_times times
    char* message
    Result* results
    unsigned result_count

cdef struct Service:
    skiff_endpoint* link
    unsigned generation
    pthread_mutex_t lock  # for the rest, and for its replies
    int holds             # the program's, and one for each reply
    int changes           # a futex
    bint reading
    uint64_t last_id
    Reply* oldest
    Reply* newest
    Reply* offered  # the newest first
    Parcel* parcels
    Parcel* last_parcel


cdef inline uint64_t padded(uint64_t length) noexcept nogil:
    """With one NUL at least."""
    return length + 8 - length % 8
