from pyx.group.launchers cimport Seat
from pyx.group.model cimport Group
from pyx.includes.api cimport skiff_listener

# Rank 0 listens for the others, and publishes where. `bound` gets that address.
cdef extern int door_open(const Group* group, const Seat* seat, skiff_listener** door,
                          char* bound) noexcept nogil
cdef extern void door_close(const Seat* seat, skiff_listener* door) noexcept nogil
