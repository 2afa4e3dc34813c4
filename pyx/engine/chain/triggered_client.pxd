# Each of these is called with the endpoint locked.
from pyx.engine.chain.chain cimport Chain
from pyx.engine.core.types cimport Endpoint, Op

cdef extern int chain_leave(Chain* chain, Op* op) noexcept nogil
cdef extern void chain_forget(Chain* chain) noexcept nogil
cdef extern bint chains_recall_last(Endpoint* ep) noexcept nogil
cdef extern int take_ran(Endpoint* ep) noexcept nogil
