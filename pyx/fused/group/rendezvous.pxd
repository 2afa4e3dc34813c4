from pyx.api cimport skiff_endpoint, skiff_listener
from pyx.fused.group.launchers cimport Seat
from pyx.fused.group.model cimport Group, Patience

# Rank 0 listens for the others, and says where if the seat has a file.
cdef extern int door_open(const Group* group, Seat* seat, skiff_listener** door) noexcept nogil
cdef extern void door_close(const Seat* seat, skiff_listener* door) noexcept nogil
# Another rank tries until it gets through. The seat's address is then where that was.
cdef extern int door_reach(const Patience* patience, Seat* seat,
                           skiff_endpoint** link) noexcept nogil

cdef extern size_t host_length(const char* address) noexcept nogil
cdef extern bint is_wildcard(const char* address) noexcept nogil
cdef extern bint is_loopback(const char* address) noexcept nogil
