from forwarder.scif.core.endpoint cimport GatewayClient


# Hold no rpc_lock when you call these, unless its endpoint has no window.
cdef extern void gateway_list_add(GatewayClient* client) noexcept nogil
cdef extern void gateway_list_remove(GatewayClient* client) noexcept nogil
# Pushes or pulls the windows of every client in the list but one, which may be NULL.
cdef extern void gateway_list_exchange(const GatewayClient* skip, int direction) noexcept nogil
cdef extern void gateway_list_after_fork() noexcept nogil
