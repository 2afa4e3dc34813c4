from pyx.engine.core.types cimport Endpoint

cdef extern void runner_summon(Endpoint* ep) noexcept nogil
