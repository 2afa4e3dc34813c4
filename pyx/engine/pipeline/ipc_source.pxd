from pyx.engine.core.types cimport Endpoint

# For the owner, around its use of the initiator's memory. ECANCELED means that it must not.
cdef extern int ipc_source_enter(const Endpoint* ep) noexcept nogil
cdef extern void ipc_source_leave(const Endpoint* ep) noexcept nogil

# For the initiator, with the endpoint locked, as that ends. The owner then reads no source again.
cdef extern void ipc_sources_revoke(Endpoint* ep) noexcept nogil
cdef extern void ipc_source_note(Endpoint* ep) noexcept nogil
cdef extern int check_cuda_ipc_peer(Endpoint* ep) noexcept nogil
