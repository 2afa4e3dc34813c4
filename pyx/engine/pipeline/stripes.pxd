# Each of these is called with the endpoint locked.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint, Striping, Task
from pyx.memory.span cimport Span

cdef enum:
    STRIPE_THRESHOLD = 4 << 20

cdef extern bint stripes_are_intact(Endpoint* ep) noexcept nogil
cdef extern int stripes_send(Endpoint* ep, const Span* payload, bint is_callers,
                             bint zero_copy) noexcept nogil
cdef extern int stripes_receive(Endpoint* ep, const Span* target, const Task* task) noexcept nogil
cdef extern int stripes_collect(Striping* striping) noexcept nogil
cdef extern void stripes_let_go(Striping* striping) noexcept nogil
cdef extern void stripes_stop(Striping* striping) noexcept nogil
cdef extern void stripes_clear(Endpoint* ep) noexcept nogil


cdef inline bint suits_stripes(Endpoint* ep, uint64_t length) noexcept nogil:
    return ep.link.stripes > 0 and length >= STRIPE_THRESHOLD and stripes_are_intact(ep)
