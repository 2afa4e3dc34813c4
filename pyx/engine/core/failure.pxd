from pyx.engine.core.types cimport Endpoint, Failure, Window
from pyx.includes.atomic cimport atomic_set

# These need no lock. Only the first failure is kept, with this thread's last error as its reason.
cdef extern void failure_keep(Failure** kept, int result, const char* what) noexcept nogil
# Returns it once, or else 0.
cdef extern int failure_take(Failure** kept) noexcept nogil
cdef extern void failure_discard(Failure* failure) noexcept nogil


cdef inline Failure** wait_failure_of(Window* window) noexcept nogil:
    return &window.endpoint.enqueued_failure if window.endpoint != NULL else &window.wait_failure


cdef inline void endpoint_note_enqueued(Endpoint* ep) noexcept nogil:
    atomic_set(&ep.has_enqueued, True)
