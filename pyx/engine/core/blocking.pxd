# Passes of progress, and who may wait in them. All of these need the endpoint's lock, but for
# blocking_end, which takes it.
from pyx.base.thread_pool cimport Work
from pyx.engine.core.types cimport MAY_BLOCK, NEEDS_BLOCKING, NON_BLOCKING, Endpoint, ProgressMode
from pyx.includes.likelihood cimport likely

# Runs `work` on a pool thread. The link and the windows stay until it has called pool_thread_done,
# which unlocks.
cdef extern int pool_thread_start(Endpoint* ep, Work work, void* context, int index) noexcept nogil
cdef extern void pool_thread_done(Endpoint* ep) noexcept nogil

# The blocking thread unlocks, and locks again. blocking_end returns the endpoint's error.
cdef extern void blocking_begin(Endpoint* ep) noexcept nogil
cdef extern int blocking_end(Endpoint* ep) noexcept nogil


cdef inline ProgressMode set_progress_mode(Endpoint* ep, ProgressMode mode) noexcept nogil:
    """Returns the previous mode."""
    ep.run.mode, mode = mode, ep.run.mode
    return mode


cdef inline void pass_begin(Endpoint* ep) noexcept nogil:
    if likely(not ep.run.is_blocking):
        ep.run.more, ep.run.stalls = False, 0


cdef inline void pass_again(Endpoint* ep) noexcept nogil:
    """Work is left, and no event will announce it."""
    ep.run.more = True


cdef inline void pass_stall(Endpoint* ep, unsigned need) noexcept nogil:
    ep.run.stalls |= need


cdef inline bint may_wait_or_stall(Endpoint* ep) noexcept nogil:
    """Whether this thread may wait for a device's copy. If not, asks for the blocking thread."""
    if ep.run.mode == NON_BLOCKING:
        ep.run.stalls |= NEEDS_BLOCKING
    return ep.run.mode != NON_BLOCKING


cdef inline bint may_block_or_stall(Endpoint* ep) noexcept nogil:
    """Whether this is the blocking thread. If not, asks for it."""
    if ep.run.mode != MAY_BLOCK:
        ep.run.stalls |= NEEDS_BLOCKING
    return ep.run.mode == MAY_BLOCK
