from forwarder.scif.core.endpoint cimport Forwarding


# Call these outside any endpoint's turn, unless that endpoint has no window.
cdef extern void siblings_add(Forwarding* forwarding) noexcept nogil
cdef extern void siblings_remove(Forwarding* forwarding) noexcept nogil
# Pushes or pulls the windows of every forwarded endpoint but that one, which may be NULL.
cdef extern void siblings_exchange(const Forwarding* spared, int direction) noexcept nogil
cdef extern void siblings_after_fork() noexcept nogil
