from pyx.engine.chain.triggered_step cimport Guards, TriggeredStep
from pyx.engine.core.types cimport Endpoint

# Each of these takes the lock of `ep`, the endpoint to that peer, when it needs it.
cdef extern int guards_plan(Guards* guards, Endpoint* ep, TriggeredStep* steps,
                            int count) noexcept nogil
# On return no peer starts a write to those windows without a lock.
cdef extern void guards_start(Guards* guards, const int* stop) noexcept nogil
cdef extern void guards_step_done(Guards* guards, const TriggeredStep* step) noexcept nogil
# Whether a window is free to be written once this step has read it.
cdef extern bint guards_is_last_use(const Guards* guards, const TriggeredStep* step) noexcept nogil
cdef extern void guards_end(Guards* guards) noexcept nogil

# Ahead of a launch or a forward: locks what it writes for another chain, until it has notified.
cdef extern int guards_lock_step(Guards* guards, Endpoint* ep, const TriggeredStep* step,
                                 const int* stop) noexcept nogil
