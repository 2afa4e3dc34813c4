from libc.stdint cimport uint16_t

from pyx.includes.api cimport skiff_settings
from pyx.includes.linux cimport htons, ntohs

cdef struct Port:
    uint16_t number  # 0 while unbound
    int socket       # the TCP socket of that number; -1 if the port is a listener's
    int lock_socket  # an abstract Unix socket that keeps other endpoints off the port

cdef extern bint port_permitted(uint16_t number) noexcept nogil
# Returns the number; 0 picks a free one. EINVAL: it is taken. ENOSPC: all are taken.
cdef extern int port_reserve(Port* port, const skiff_settings* settings,
                             uint16_t number) noexcept nogil
cdef extern void port_release(Port* port) noexcept nogil
