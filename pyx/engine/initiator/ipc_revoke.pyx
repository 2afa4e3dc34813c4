"""Takes back the source of a fused write that the owner would read by itself, on the same GPU.

The owner may come to that write long after it was cancelled, so the two agree by a shared word.
"""
from pyx.base.errors cimport fail
from pyx.base.system cimport nap
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport ECANCELED
from pyx.includes.threads cimport now

cdef enum:
    REVOKED = 1
    IN_USE = 2


cdef int loan_enter(const Endpoint* ep) noexcept nogil:
    if atomic_add(ep.transport.shared_word(ep.link, False), IN_USE) & REVOKED:
        loan_leave(ep)
        return fail(ECANCELED, "the transfer was cancelled")
    return 0


cdef void loan_leave(const Endpoint* ep) noexcept nogil:
    atomic_add(ep.transport.shared_word(ep.link, False), -IN_USE)


cdef void loans_revoke(Endpoint* ep) noexcept nogil:
    cdef double since = now()
    if ep.link == NULL or not ep.has_lent:
        return
    word = ep.transport.shared_word(ep.link, True)
    atomic_add(word, REVOKED)
    while atomic_get(word) != REVOKED and not atomic_get(&ep.hangup):
        nap(since)
