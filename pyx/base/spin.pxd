# A thread that polls for work, and must decide when to sleep instead.
cdef struct Spinner:
    double limit
    double idle_since
    double yielded_at

cdef extern void move_to_another_core() noexcept nogil
cdef extern void spinner_avoid(int core) noexcept nogil
cdef extern void spinner_may_move() noexcept nogil
cdef extern bint spinner_pause(Spinner* spinner, double time) noexcept nogil


cdef inline void spinner_reset(Spinner* spinner, double limit, double time) noexcept nogil:
    spinner[0] = Spinner(limit, time, time)
