from pyx.engine.core.types cimport Endpoint

# Fails with EPERM if the peer is another user. It needs the endpoint's lock.
cdef extern int check_cuda_ipc_peer(Endpoint* ep) noexcept nogil

# For the initiator, with the endpoint locked: when it sends a source, and when the endpoint ends.
# Once they are revoked the target reads none again.
cdef extern void ipc_source_note(Endpoint* ep) noexcept nogil
cdef extern void ipc_sources_revoke(Endpoint* ep) noexcept nogil

# For the target, without the lock, around its use of a source. ECANCELED means that it is revoked.
cdef extern int ipc_source_enter(const Endpoint* ep) noexcept nogil
cdef extern void ipc_source_leave(const Endpoint* ep) noexcept nogil
