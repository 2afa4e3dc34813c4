# TCP keepalive, so that a firewall does not drop an idle connection.
from pyx.includes.linux cimport (
    IPPROTO_TCP, SOL_SOCKET, SO_KEEPALIVE, TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL, setsockopt,
)

cdef enum:
    KEEPALIVES_PER_TIMEOUT = 3
    MAX_KEEPALIVE_INTERVAL = 60  # seconds; firewalls forget after a few minutes
    MAX_KEEPALIVES = 127  # Linux takes no more


cdef inline int keepalive_interval(double peer_timeout) noexcept nogil:
    """How long a connection may be idle, in whole seconds, rounded up."""
    cdef double seconds = peer_timeout / <double>KEEPALIVES_PER_TIMEOUT + 0.999
    return <int>max(min(seconds, <double>MAX_KEEPALIVE_INTERVAL), 1.0)


cdef inline void keepalive_start(int socket, double peer_timeout) noexcept nogil:
    """An idle socket fails a little more than peer_timeout after it was cut off."""
    cdef int on = 1, interval = keepalive_interval(peer_timeout)
    cdef int count = <int>min(max(peer_timeout / interval + 0.999, <double>KEEPALIVES_PER_TIMEOUT),
                              <double>MAX_KEEPALIVES)
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &interval, sizeof(interval))
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(interval))
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &count, sizeof(count))
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on))
