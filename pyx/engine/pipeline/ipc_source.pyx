"""Takes back the source of a fused write that the owner would read by itself, on the same GPU.

The owner may come to that write long after it was cancelled, so the two agree by a shared word.
"""
from libc.errno cimport EPERM

from pyx.base.errors cimport fail
from pyx.base.system cimport sleep_with_backoff
from pyx.includes.api cimport SKIFF_HOST
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport ECANCELED
from pyx.includes.threads cimport now
from pyx.includes.transport_api cimport SKIFF_MAX_KEY, skiff_region

cdef enum:
    REVOKED = 1
    IN_USE = 2


cdef int check_cuda_ipc_peer(Endpoint* ep) noexcept nogil:
    """Only the link knows the peer's user. It refuses even an empty region to another one."""
    cdef skiff_region nothing = skiff_region(NULL, 0, 0, -1, 0, SKIFF_HOST)
    cdef char key[SKIFF_MAX_KEY]
    if ep.link.transport.shared_word == NULL or ep.link.transport.expose == NULL:
        return 0
    if ep.link.transport.expose(ep.link.handle, &nothing, key) == -EPERM:
        return fail(EPERM, "cuda-ipc is not used, because the peer is another user, and a handle "
                    "opens a whole " "allocation for writing")
    if ep.link.transport.conceal != NULL:
        ep.link.transport.conceal(ep.link.handle, &nothing)
    return 0


cdef void ipc_source_note(Endpoint* ep) noexcept nogil:
    ep.pipeline.has_ipc_sources = True


cdef int ipc_source_enter(const Endpoint* ep) noexcept nogil:
    if atomic_add(ep.link.transport.shared_word(ep.link.handle, False), IN_USE) & REVOKED:
        ipc_source_leave(ep)
        return fail(ECANCELED, "the transfer was cancelled")
    return 0


cdef void ipc_source_leave(const Endpoint* ep) noexcept nogil:
    atomic_add(ep.link.transport.shared_word(ep.link.handle, False), -IN_USE)


cdef void ipc_sources_revoke(Endpoint* ep) noexcept nogil:
    cdef double since = now()
    if ep.link.handle == NULL or not ep.pipeline.has_ipc_sources:
        return
    word = ep.link.transport.shared_word(ep.link.handle, True)
    atomic_add(word, REVOKED)
    while atomic_get(word) != REVOKED and not atomic_get(&ep.hangup):
        sleep_with_backoff(since)
