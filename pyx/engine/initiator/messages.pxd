from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint, Op

# All need the endpoint locked, unless it is being freed.
cdef extern void mailbox_open(Endpoint* ep, uint64_t credit) noexcept nogil
cdef extern void mailbox_clear(Endpoint* ep) noexcept nogil
cdef extern void message_post(Endpoint* ep, Op* op) noexcept nogil
cdef extern bint message_unqueue(Op* op) noexcept nogil

cdef extern void queue_fragments(Endpoint* ep) noexcept nogil
cdef extern int cancel_send(Op* op) noexcept nogil
cdef extern int handle_credit(Endpoint* ep) noexcept nogil

cdef extern int fragment_begin(Endpoint* ep) noexcept nogil
cdef extern int64_t fragment_step(Endpoint* ep) noexcept nogil
cdef extern void deliver_messages(Endpoint* ep) noexcept nogil
cdef extern int cancel_recv(Op* op) noexcept nogil
cdef extern int handle_retract(Endpoint* ep) noexcept nogil
cdef extern int send_credit(Endpoint* ep) noexcept nogil
