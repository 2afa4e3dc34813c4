from forwarder.scif.core.endpoint cimport Endpoint, GatewayClient


# Registers the window that the gateway writes the events into, and watches it.
cdef extern int gateway_events_start(Endpoint* endpoint, GatewayClient* client) noexcept nogil
cdef extern void gateway_events_update(void* endpoint, unsigned state) noexcept nogil
# Wakes the thread that exchanges the endpoint's windows.
cdef extern void wake_timer(GatewayClient* client) noexcept nogil
