from forwarder.scif.core.endpoint cimport Endpoint, Forwarding


# Registers the window that the gateway writes the events into, and watches it.
cdef extern int put_up_board(Endpoint* endpoint, Forwarding* forwarding) noexcept nogil
cdef extern void show_board(void* endpoint, unsigned state) noexcept nogil
# Wakes the thread that exchanges the endpoint's windows.
cdef extern void wake_timer(Forwarding* forwarding) noexcept nogil
