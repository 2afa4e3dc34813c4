from pyx.group.launchers cimport Seat

cdef struct Reservation:
    Reservation* next
    unsigned long name
    unsigned generation
    int socket, groups

# EADDRINUSE if another process has it. That one hears of this.
cdef extern int reservation_take(const Seat* seat, Reservation** taken) noexcept nogil
# EADDRINUSE if another process has asked for it.
cdef extern int reservation_check(const Reservation* reservation) noexcept nogil
cdef extern void reservation_drop(Reservation* reservation) noexcept nogil
