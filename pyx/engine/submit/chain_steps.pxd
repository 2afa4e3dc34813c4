from pyx.engine.core.types cimport Endpoint, Link, Op
from pyx.includes.api cimport skiff_chain

cdef extern int chain_check_own(Endpoint* ep, const Link* link) noexcept nogil
cdef extern int chain_enqueue(skiff_chain* handle, Op* op) noexcept nogil
