from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.linux cimport pollfd
from pyx.includes.transport_api cimport InlineRequestHandler
from transports.rdma.link cimport SQ_DEPTH, Link, WorkRequest

cdef extern int queues_open(Link* link) noexcept nogil
cdef extern void queues_post_receives(Link* link) noexcept nogil
cdef extern WorkRequest* queues_add(Link* link, int opcode, void* local, uint32_t length,
                                    uint32_t key) noexcept nogil
cdef extern int queues_submit(void* link) noexcept nogil
cdef extern int queues_progress(void* link, InlineRequestHandler run, void* context) noexcept nogil
cdef extern int queues_arm(void* link, unsigned wake, pollfd* wait) noexcept nogil
# For the table's `completed`, which the engine calls now and then while it waits.
cdef extern uint64_t queues_probe(void* link) noexcept nogil
cdef extern void queues_abort(void* link) noexcept nogil
cdef extern void queues_close(Link* link) noexcept nogil


cdef inline bint queues_are_full(const Link* link) noexcept nogil:
    return link.queued - link.retired == SQ_DEPTH
