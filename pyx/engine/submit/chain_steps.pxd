from pyx.engine.core.types cimport ChainStep, Endpoint, Op
from pyx.includes.api cimport skiff_chain

# With the endpoint locked.
cdef extern int chain_check_peer_window(Endpoint* ep, const ChainStep* step) noexcept nogil
cdef extern int chain_enqueue(skiff_chain* handle, Op* op) noexcept nogil
