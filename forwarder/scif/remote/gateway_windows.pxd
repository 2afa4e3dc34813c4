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

# Hold no rpc_lock when you call these, unless its endpoint has no window.
cdef extern void gateway_list_add(GatewayClient* client) noexcept nogil
cdef extern void gateway_list_remove(GatewayClient* client) noexcept nogil
# Pushes or pulls the windows of every client in the list but one, which may be NULL.
cdef extern void gateway_list_exchange(const GatewayClient* skip, int direction) noexcept nogil
cdef extern void gateway_list_after_fork() noexcept nogil

# Registers the window that the gateway writes the events into, and watches it.
cdef extern int gateway_events_start(Endpoint* endpoint, GatewayClient* client) noexcept nogil
cdef extern void gateway_events_update(void* endpoint, unsigned state) noexcept nogil
