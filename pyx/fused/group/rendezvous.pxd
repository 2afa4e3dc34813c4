from pyx.api cimport skiff_listener
from pyx.fused.group.launchers cimport Seat
from pyx.fused.group.model cimport Group

# Rank 0 listens for the others, and publishes where. `bound` gets that address.
cdef extern int door_open(const Group* group, const Seat* seat, skiff_listener** door,
                          char* bound) noexcept nogil
cdef extern void door_close(const Seat* seat, skiff_listener* door) noexcept nogil
