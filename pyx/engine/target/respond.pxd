from pyx.engine.core.types cimport Endpoint

cdef extern int queue_answer(Endpoint* ep) noexcept nogil
cdef extern int acknowledge(Endpoint* ep) noexcept nogil
cdef extern int send_answers(Endpoint* ep) noexcept nogil
cdef extern void drop_answers(Endpoint* ep) noexcept nogil
