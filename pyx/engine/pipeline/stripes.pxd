# Payloads on the stripes. All of these need the endpoint's lock.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Striping, Task
from pyx.memory.span cimport Span

cdef enum:
    STRIPE_THRESHOLD = 4 << 20

# False if a balancer or a firewall has ended an idle stripe. The link then does without them.
cdef extern bint stripes_are_intact(Endpoint* ep) noexcept nogil

# These start the threads. stripes_receive takes the rx frame's payload, and drops it if `target` is
# NULL.
cdef extern int stripes_send(Endpoint* ep, const Span* payload, bint is_user_buffer,
                             bint zero_copy) noexcept nogil
cdef extern int stripes_receive(Endpoint* ep, const Span* target, const Task* task) noexcept nogil

# 0 while the payload is on its way, and then 1, or the failure as a negative errno value.
cdef extern int stripes_collect(Striping* striping) noexcept nogil

# After stripes_revoke_span a caller's buffer is not touched again, and what is still to arrive is
# dropped. stripes_stop also ends the threads, for an endpoint that has ended.
cdef extern void stripes_revoke_span(Striping* striping) noexcept nogil
cdef extern void stripes_stop(Striping* striping) noexcept nogil

# Frees what is left once the threads have ended.
cdef extern void stripes_clear(Endpoint* ep) noexcept nogil


cdef inline bint suits_stripes(Endpoint* ep, uint64_t length) noexcept nogil:
    return ep.link.stripes > 0 and length >= STRIPE_THRESHOLD and stripes_are_intact(ep)
