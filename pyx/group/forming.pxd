from pyx.group.launchers cimport Seat
from pyx.group.model cimport CancelCheck

# Gives the group its listener, its control links and every rank's address.
cdef extern int group_form(const CancelCheck* patience, const Seat* seat) noexcept nogil
