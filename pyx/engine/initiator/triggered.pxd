from pyx.engine.core.types cimport Chain, Endpoint, Op

cdef extern void chain_forget(Chain* chain) noexcept nogil
cdef extern void chain_recall(Chain* chain) noexcept nogil
cdef extern void chain_note_left(Chain* chain, Op* op) noexcept nogil
cdef extern bint chains_recall_last(Endpoint* ep) noexcept nogil
cdef extern int take_ran(Endpoint* ep) noexcept nogil
