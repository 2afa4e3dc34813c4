# Each of these is called with the endpoint locked, except runner_come_back.
from pyx.base.thread_pool cimport Work
from pyx.engine.core.types cimport HURRIED, NEEDS_PATIENCE, RUNNER, Endpoint

cdef extern int helper_send(Endpoint* ep, Work work, void* context, int index) noexcept nogil
cdef extern void helper_leave(Endpoint* ep) noexcept nogil  # unlocks
cdef extern void runner_summon(Endpoint* ep) noexcept nogil
# Before a long wait. True, once for each request, if replies to earlier ones should leave first.
cdef extern bint runner_replies_first(Endpoint* ep) noexcept nogil
cdef extern void runner_go_away(Endpoint* ep) noexcept nogil  # unlocks
cdef extern int runner_come_back(Endpoint* ep) noexcept nogil  # locks; gives the endpoint's error


cdef inline bint is_patient_or_stall(Endpoint* ep) noexcept nogil:
    """Whether this thread may wait for a device's copy. If not, one that may will come."""
    if ep.pumper == HURRIED:
        ep.stalls |= NEEDS_PATIENCE
    return ep.pumper != HURRIED


cdef inline bint is_runner_or_stall(Endpoint* ep) noexcept nogil:
    if ep.pumper != RUNNER:
        ep.stalls |= NEEDS_PATIENCE
    return ep.pumper == RUNNER
