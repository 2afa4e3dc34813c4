from pyx.engine.core.types cimport Chain, Endpoint, Op

# With the endpoint locked.
cdef extern void chain_note_installed(Chain* chain, Op* op) noexcept nogil
cdef extern void chain_cancel(Chain* chain) noexcept nogil
cdef extern void chain_forget(Chain* chain) noexcept nogil
cdef extern bint chains_cancel_for_close(Endpoint* ep) noexcept nogil
cdef extern int handle_chain_status(Endpoint* ep) noexcept nogil
