from libc.stdint cimport int64_t, uint8_t, uint64_t

from forwarder.scif.common.shadow cimport Shadow
from forwarder.scif.common.wire cimport Wire
from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.order cimport Order
from pyx.includes.api cimport skiff_settings, skiff_window
from pyx.includes.linux cimport pthread_mutex_t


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

# Returns the epd. It takes over the settings.
cdef extern int forwarded_open(skiff_settings* settings) noexcept nogil
cdef extern int64_t forwarded_carry_out(Endpoint* endpoint, int epd, Order* order) noexcept nogil
# Makes the epd show the board's events.
cdef extern void show_board(void* endpoint, unsigned state) noexcept nogil
cdef extern void forwarded_end(Endpoint* endpoint) noexcept nogil
cdef extern void forwarding_free(Endpoint* endpoint) noexcept nogil
