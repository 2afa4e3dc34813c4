from pyx.base.thread_pool cimport Work
from pyx.engine.core.types cimport HURRIED, NEEDS_PATIENCE, RUNNER, Endpoint, Pumper
from pyx.includes.likelihood cimport likely

cdef extern void helper_leave(Endpoint* ep) noexcept nogil  # unlocks
cdef extern int helper_send(Endpoint* ep, Work work, void* context, int index) noexcept nogil
cdef extern int runner_come_back(Endpoint* ep) noexcept nogil
cdef extern void runner_go_away(Endpoint* ep) noexcept nogil


cdef inline Pumper set_pumper(Endpoint* ep, Pumper pumper) noexcept nogil:
    """Returns what it was."""
    ep.run.pumper, pumper = pumper, ep.run.pumper
    return pumper


cdef inline void pass_begin(Endpoint* ep) noexcept nogil:
    if likely(not ep.run.runner_is_away):
        ep.run.more, ep.run.stalls = False, 0


cdef inline void pass_again(Endpoint* ep) noexcept nogil:
    """Work is left, and no event will announce it."""
    ep.run.more = True


cdef inline void pass_stall(Endpoint* ep, unsigned need) noexcept nogil:
    ep.run.stalls |= need


cdef inline bint is_patient_or_stall(Endpoint* ep) noexcept nogil:
    """Whether this thread may wait for a device's copy. If not, one that may will come."""
    if ep.run.pumper == HURRIED:
        ep.run.stalls |= NEEDS_PATIENCE
    return ep.run.pumper != HURRIED


cdef inline bint is_runner_or_stall(Endpoint* ep) noexcept nogil:
    if ep.run.pumper != RUNNER:
        ep.run.stalls |= NEEDS_PATIENCE
    return ep.run.pumper == RUNNER
