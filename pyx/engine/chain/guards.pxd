from pyx.engine.chain.triggered_step cimport Guards, TriggeredStep
from pyx.engine.core.types cimport Endpoint

# In the order of a chain's life. Call them with no lock held. `ep` is the endpoint to the peer that
# installed the chain, and setting `stop` ends a wait.
cdef extern int guards_plan(Guards* guards, Endpoint* ep, TriggeredStep* steps,
                            int count) noexcept nogil
cdef extern void guards_start(Guards* guards, const int* stop) noexcept nogil
cdef extern int guards_lock_step(Guards* guards, Endpoint* ep, const TriggeredStep* step,
                                 const int* stop) noexcept nogil
cdef extern bint guards_is_last_use(const Guards* guards, const TriggeredStep* step) noexcept nogil
cdef extern void guards_step_done(Guards* guards, const TriggeredStep* step) noexcept nogil
cdef extern void guards_end(Guards* guards) noexcept nogil
