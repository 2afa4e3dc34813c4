# Keeps a firewall from forgetting a quiet flow. It is inline, so that each library has its copy.
from pyx.includes.linux cimport IPPROTO_TCP, SOL_SOCKET, setsockopt


cdef extern from "<netinet/tcp.h>" nogil:
    enum:
        SO_KEEPALIVE, TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL

cdef enum:
    KEEPALIVES_PER_TIMEOUT = 3
    MAX_QUIET = 60  # seconds; firewalls forget after a few minutes
    MAX_KEEPALIVES = 127  # Linux takes no more


cdef inline int keepalive_interval(double peer_timeout) noexcept nogil:
    """How long a flow may carry nothing, in whole seconds, rounded up."""
    cdef double seconds = peer_timeout / <double>KEEPALIVES_PER_TIMEOUT + 0.999
    return <int>max(min(seconds, <double>MAX_QUIET), 1.0)


cdef inline void keepalive_start(int socket, double peer_timeout) noexcept nogil:
    """An idle socket fails a little more than peer_timeout after it was cut off."""
    cdef int on = 1, interval = keepalive_interval(peer_timeout)
    cdef int count = <int>min(max(peer_timeout / interval + 0.999, <double>KEEPALIVES_PER_TIMEOUT),
                              <double>MAX_KEEPALIVES)
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &interval, sizeof(interval))
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(interval))
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &count, sizeof(count))
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on))
