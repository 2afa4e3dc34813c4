"""Revokes the source of a fused write, which the target reads through CUDA IPC on the same GPU.

The target may reach that write long after it was cancelled, so the two agree through a word of
shared memory.
"""
from libc.errno cimport EPERM
from libc.string cimport memset

from pyx.base.errors cimport fail
from pyx.base.system cimport sleep_with_backoff
from pyx.engine.core.endpoint cimport fail_cancelled
from pyx.engine.core.locks cimport check_locked
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.threads cimport now
from pyx.includes.transport_api cimport SKIFF_MAX_KEY, skiff_region

# The shared word: a flag, and above it a count of the target's threads that are reading.
cdef enum:
    REVOKED = 1
    IN_USE = 2


cdef int check_cuda_ipc_peer(Endpoint* ep) noexcept nogil:
    """Only the link knows the peer's user. It refuses to register even an empty region for
    another."""
    cdef skiff_region empty
    cdef char rkey[SKIFF_MAX_KEY]
    memset(&empty, 0, sizeof(empty))
    empty.file = -1
    if ep.link.transport.shared_word == NULL or ep.link.transport.expose == NULL:
        return 0
    if ep.link.transport.expose(ep.link.handle, &empty, rkey) == -EPERM:
        return fail(EPERM, "cuda-ipc is not used, because the peer is another user, and a handle "
                    "opens a whole allocation for writing")
    if ep.link.transport.conceal != NULL:
        ep.link.transport.conceal(ep.link.handle, &empty)
    return 0


cdef void ipc_source_note(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    ep.pipeline.has_ipc_sources = True


cdef void ipc_sources_revoke(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef double since = now()
    if ep.link.handle == NULL or not ep.pipeline.has_ipc_sources:
        return
    word = ep.link.transport.shared_word(ep.link.handle, True)
    atomic_add(word, REVOKED)
    while atomic_get(word) != REVOKED and not atomic_get(&ep.hangup):
        sleep_with_backoff(since)


cdef int ipc_source_enter(const Endpoint* ep) noexcept nogil:
    if atomic_add(ep.link.transport.shared_word(ep.link.handle, False), IN_USE) & REVOKED:
        ipc_source_leave(ep)
        return fail_cancelled()
    return 0


cdef void ipc_source_leave(const Endpoint* ep) noexcept nogil:
    atomic_add(ep.link.transport.shared_word(ep.link.handle, False), -IN_USE)
