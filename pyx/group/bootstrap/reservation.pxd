from pyx.group.bootstrap.launchers cimport BootstrapInfo
from pyx.group.core.types cimport Reservation

# EADDRINUSE if another process has it, whose next reservation_check then fails too.
cdef extern int reservation_take(const BootstrapInfo* info, Reservation** taken) noexcept nogil
# EADDRINUSE if another process has asked for it.
cdef extern int reservation_check(const Reservation* reservation) noexcept nogil
cdef extern void reservation_drop(Reservation* reservation) noexcept nogil
