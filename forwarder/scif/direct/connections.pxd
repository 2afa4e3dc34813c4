from libc.stdint cimport uint64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


cdef extern uint64_t agent_of_peer(Endpoint* endpoint) noexcept nogil
# Bind, listen or connect.
cdef extern int change_state(Endpoint* endpoint, int epd, const Request* req) noexcept nogil
cdef extern int accept_next(Endpoint* endpoint, Request* req) noexcept nogil

cdef extern int send_or_recv(Endpoint* endpoint, const Request* req) noexcept nogil
