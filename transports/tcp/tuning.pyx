"""Socket options for a link."""
from pyx.includes.keepalive cimport keepalive_start
from pyx.includes.linux cimport IPPROTO_TCP, TCP_CONGESTION, TCP_NODELAY, setsockopt
from pyx.includes.loopback cimport stays_on_this_host


cdef void tune(int connected, double peer_timeout) noexcept nogil:
    cdef int on = 1
    setsockopt(connected, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on))
    keepalive_start(connected, peer_timeout)
    # Loopback has no congestion, and an algorithm that paces, as BBR does, halves its speed.
    if stays_on_this_host(connected):
        setsockopt(connected, IPPROTO_TCP, TCP_CONGESTION, <const char*>"reno", 4)
