from pyx.group.launchers cimport Seat
from pyx.group.model cimport Patience

# Gives the group its listener, its control links and every rank's address.
cdef extern int group_form(const Patience* patience, const Seat* seat) noexcept nogil
