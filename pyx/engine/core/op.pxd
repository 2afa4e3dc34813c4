from pyx.engine.core.types cimport Endpoint, Op, Queue

cdef extern void op_adopt(Op* op) noexcept nogil
cdef extern Op* op_clone(const Op* draft) noexcept nogil
cdef extern Op* op_new(Endpoint* ep, unsigned kind) noexcept nogil
cdef extern Op* op_owe_first(Endpoint* ep, unsigned kind) noexcept nogil
cdef extern Op* op_enqueue(Endpoint* ep, unsigned kind) noexcept nogil
cdef extern Op* op_owe(Endpoint* ep, unsigned kind) noexcept nogil
cdef extern int op_copy_draft(Op* copy, const Op* draft) noexcept nogil
cdef extern void op_fail(Op* op, int result) noexcept nogil
cdef extern int op_put_first(Endpoint* ep, Op* op) noexcept nogil
cdef extern Op* op_round_trip(Endpoint* ep) noexcept nogil
cdef extern void op_discard(Op* op) noexcept nogil
cdef extern void op_release(Op* op) noexcept nogil
cdef extern void op_report(Op* op, int result) noexcept nogil
cdef extern void op_finish(Op* op, int result) noexcept nogil
cdef extern void queue_finish(Queue* queue, int result) noexcept nogil
cdef extern bint queue_remove(Queue* queue, Op* op) noexcept nogil
