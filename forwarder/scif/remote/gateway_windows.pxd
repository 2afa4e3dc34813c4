from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.core.endpoint cimport Endpoint, GatewayClient
from forwarder.scif.request cimport Request


# Call these with the client's rpc_lock held.
cdef extern int64_t shadows_register(Endpoint* endpoint, GatewayClient* client,
                                     Request* req) noexcept nogil
cdef extern void shadows_drop(GatewayClient* client, uint64_t offset,
                              uint64_t length) noexcept nogil
# The program has made a call, so the timer returns to its full rate.
cdef extern void shadows_note_activity(GatewayClient* client) noexcept nogil
